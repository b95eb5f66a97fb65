"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    title: str, steps: int, shown: bool
) -> Iterator[tuple[Callable[[], object], Callable[[str], object]]]:
    """Gives two functions: one to call after each step, and one to put a remark after the bar."""
    if not shown:
        yield lambda: None, lambda remark: None
        return
    from tqdm import tqdm  # here, so that `import minnn` stays quick

    layout = "{desc} {percentage:3.0f}%|{bar:16}| {n_fmt}/{total_fmt} {elapsed}{postfix}"
    with tqdm(desc=title, total=steps, bar_format=layout) as bar:
        yield bar.update, bar.set_postfix_str
