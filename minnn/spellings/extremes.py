"""``x.max(1)`` and ``x.min(dim=1)``, which in PyTorch give both the values and their positions."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from minnn.functional import elementwise
from minnn.tensor import Operand, Tensor, as_tensor


class Extremes:
    """The pair ``values, indices``. It is no tensor, and says so if it is used as one."""

    def __init__(self, values: Tensor, indices: Tensor) -> None:
        self.values, self.indices = values, indices

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.values, self.indices))

    def __getitem__(self, position: int) -> Tensor:
        return (
            (self.values, self.indices)[position] if isinstance(position, int) else self._refuse()
        )

    def __repr__(self) -> str:
        return f"(values={self.values!r}, indices={self.indices!r})"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(_NO_TENSOR)

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError(_NO_TENSOR)

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __rtruediv__ = __pow__ = __matmul__ = __neg__ = __abs__ = __array__ = __float__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __bool__ = __int__ = _refuse


_NO_TENSOR = (
    "x.max(1) and x.min(1) give a pair (values, indices), as in PyTorch. For the values alone, "
    "write x.max(axis=1)"
)


def _with_positions(plain: Callable[..., Tensor]) -> Callable[..., Any]:
    name = plain.__name__

    def extreme(
        x: Operand,
        dim: Any = None,
        keepdims: bool = False,
        *,
        axis: Any = None,
        keepdim: bool = False,
    ) -> Any:
        x, keepdims = as_tensor(x), keepdims or keepdim
        if isinstance(dim, Tensor):
            return getattr(elementwise, f"{name}imum")(x, dim)
        if isinstance(dim, float):
            raise TypeError(
                f"{name} takes one tensor and an axis; to compare two, write minnn.{name}imum(a, b)"
            )
        if dim is not None and axis is not None:
            raise TypeError(f"{name}: give axis= or dim=, not both")
        values = plain(x, axis=axis if dim is None else dim, keepdims=keepdims)
        if not isinstance(dim, int | np.integer):
            return values
        is_extreme = (x == plain(x.detach(), axis=dim, keepdims=True)) | (x != x)
        return Extremes(values, is_extreme.argmax(axis=int(dim), keepdims=keepdims))

    extreme.__name__ = extreme.__qualname__ = name
    pair = "With ``dim=``, or one axis by position, it gives PyTorch's pair ``(values, indices)``."
    extreme.__doc__ = f"{plain.__doc__}\n\n{pair}"
    return extreme


def attach(package: ModuleType) -> None:
    for name in ("max", "min"):
        function = _with_positions(getattr(Tensor, name))
        setattr(Tensor, name, function)
        setattr(package, name, function)
