"""The progress bar."""

from __future__ import annotations

from typing import Any


def progress_bar(title: str, steps: int, shown: bool) -> Any:
    from tqdm import tqdm  # here, so that `import minnn` stays quick

    layout = "{desc} {percentage:3.0f}%|{bar:16}| {n_fmt}/{total_fmt} {elapsed}{postfix}"
    return tqdm(desc=title, total=steps, disable=not shown, bar_format=layout)
