"""PyTorch's data sets and its loader, in one process. minnn's own way is ``data.batches``."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from minnn.data.batching import same_rows
from minnn.functional.arranging import stack
from minnn.ops import checks
from minnn.spellings.making import randint, randperm, tensor
from minnn.tensor import Tensor


class Dataset[T]:
    """Examples by number: subclass it, and write ``__len__`` and ``__getitem__``."""


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        self.tensors = tuple(same_rows("TensorDataset", *tensors))

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, rows: Any) -> tuple[Tensor, ...]:
        return tuple(each[rows] for each in self.tensors)


class Subset(Dataset[Any]):
    """The examples of ``dataset`` that have these numbers."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, number: int) -> Any:
        return self.dataset[self.indices[number]]


def random_split(dataset: Any, lengths: Sequence[Any], generator: Any = None) -> list[Subset]:
    """Deal the examples out at random, by counts or by fractions."""
    if math.isclose(sum(lengths), 1):
        counts = [int(len(dataset) * fraction) for fraction in lengths]
        lengths = [count + (n < len(dataset) - sum(counts)) for n, count in enumerate(counts)]
    parts = randperm(len(dataset), generator=generator).split(lengths)
    return [Subset(dataset, part.tolist()) for part in parts]


def default_collate(examples: Sequence[Any]) -> Any:
    """Stack examples into a batch. Tuples and dicts are stacked part by part, and text is kept."""
    first = examples[0]
    if isinstance(first, Mapping):
        return {key: default_collate([each[key] for each in examples]) for key in first}
    if isinstance(first, tuple | list):
        return [default_collate(part) for part in zip(*examples, strict=True)]
    if isinstance(first, Tensor | str):
        return stack(examples) if isinstance(first, Tensor) else examples
    return tensor(examples, "float64" if isinstance(first, float) else None)


class RandomSampler:
    """The examples' numbers in a random order, or ``num_samples`` of them."""

    def __init__(
        self, data_source: Any, replacement: bool = False, num_samples: int | None = None,
        generator: Any = None,
    ) -> None:  # fmt: skip
        self.data_source, self.num_samples = data_source, num_samples
        self.replacement, self.generator = replacement, generator

    def __len__(self) -> int:
        return len(self.data_source) if self.num_samples is None else self.num_samples

    def __iter__(self) -> Iterator[int]:
        rows = len(self.data_source)
        draw = partial(randint, size=(rows,)) if self.replacement else randperm
        for done in range(0, len(self), rows or 1):
            yield from draw(rows, generator=self.generator).tolist()[: len(self) - done]


class DataLoader:
    """Batches of a data set. ``num_workers`` and ``pin_memory`` change nothing."""

    def __init__(
        self, dataset: Any, batch_size: int = 1, shuffle: bool = False, sampler: Any = None, *,
        collate_fn: Callable[[Any], Any] | None = None, drop_last: bool = False,
        generator: Any = None, num_workers: int = 0, pin_memory: bool = False,
        persistent_workers: bool = False,
    ) -> None:  # fmt: skip
        if shuffle and sampler is not None:
            raise ValueError("DataLoader: give shuffle=True or a sampler, not both")
        self.batch_size = checks.count("DataLoader", "batch_size", batch_size)
        self.dataset = dataset
        self.sampler = RandomSampler(dataset, generator=generator) if shuffle else sampler
        self.collate_fn, self.drop_last = collate_fn, drop_last

    def _order(self) -> Any:
        return range(len(self.dataset)) if self.sampler is None else self.sampler

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(len(self._order()) / self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        batches = itertools.batched(self._order(), self.batch_size, strict=False)
        for rows in itertools.islice(batches, len(self)):
            if type(self.dataset) is TensorDataset and self.collate_fn is None:
                yield list(self.dataset[list(rows)])
            else:
                yield (self.collate_fn or default_collate)([self.dataset[row] for row in rows])
