"""Repeating a sweep until the fit settles, with a progress bar on a terminal."""

import math
import operator
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

QUIET_SECONDS = 0.5  # A shorter run shows no bar, and never loads Rich.


def at_least_one(number: Any, name: str) -> int:
    try:
        checked = operator.index(number)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {number!r}") from None
    if checked < 1:
        raise ValueError(f"{name} must be at least 1, not {checked}")
    return checked


def fit_from(relative_squared_error: float) -> float:
    """One less the relative error. Rounding may leave the square just below zero."""
    return 1 - math.sqrt(max(relative_squared_error, 0))


@dataclass(frozen=True)
class Schedule:
    """When the decomposition ``name`` stops, and whether it shows progress (None: on a terminal)."""

    name: str
    max_iter: int
    tol: float
    progress: bool | None

    def __post_init__(self) -> None:
        at_least_one(self.max_iter, f"{self.name}: max_iter")
        if not self.tol >= 0:
            raise ValueError(f"{self.name}: tol must be 0 or more, not {self.tol}")

    def run(self, sweep: Callable[[], float]) -> tuple[tuple[float, ...], bool]:
        """Return the fit after each sweep, and whether its last change was below the tolerance."""
        wanted = self.progress
        if wanted is None:
            wanted = sys.stderr is not None and sys.stderr.isatty()
        show_at = time.monotonic() + (0 if self.progress else QUIET_SECONDS)
        fits: list[float] = []
        report = None
        with ExitStack() as stack:
            while len(fits) < self.max_iter:
                fits.append(sweep())
                if wanted and time.monotonic() >= show_at:
                    report = report or self._open_bar(stack)
                    report(len(fits), fits[-1])
                if len(fits) > 1 and abs(fits[-1] - fits[-2]) < self.tol:
                    return tuple(fits), True
        return tuple(fits), False

    def _open_bar(self, stack: ExitStack) -> Callable[[int, float], None]:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            self.name,
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "sweeps, fit {task.description}",
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=not self.progress,
            redirect_stdout=False,
        )
        task = stack.enter_context(bar).add_task("", total=self.max_iter)
        return lambda done, fit: bar.update(task, completed=done, description=f"{fit:.6f}")
