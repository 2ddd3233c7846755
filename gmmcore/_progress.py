"""The progress bar that `verbose` turns on."""

from __future__ import annotations

from typing import Any, Self

import numpy as np


class Progress:
    """A tqdm bar, in a terminal or a notebook. With `verbose` off it does nothing."""

    def __init__(self, verbose: int, title: str, total: int | None = None, unit: str = "it"):
        self.bar: Any = None
        if verbose:
            from tqdm.auto import tqdm

            self.bar = tqdm(desc=title, total=total, unit=unit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def show(self, done: int, figures: str = "") -> None:
        if self.bar is not None:
            self.bar.set_postfix_str(figures, refresh=False)
            self.bar.update(done - self.bar.n)

    def note(self, text: str) -> None:
        """Say what is going on while the count stands still."""
        if self.bar is not None:
            self.bar.set_postfix_str(text)

    def write(self, line: str) -> None:
        """Print a line that stays above the bar."""
        if self.bar is not None:
            self.bar.write(line)


def says_stop(answer: object) -> bool:
    """Whether a callback returned True. What else it may happen to return does not stop a fit."""
    return answer is True or answer is np.True_
