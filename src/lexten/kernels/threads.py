"""The thread pool, and the cutting of work into spans for it."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from lexten.kernels.settings import get_num_threads, overrides

Span = tuple[int, int]
Result = TypeVar("Result")

MIN_ENTRIES_PER_THREAD = 1 << 15  # Waking a thread costs about as much as a light pass over this many.


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    """Callers share the workers, so many callers at once do not multiply the threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="lexten")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits a pool but none of its threads.


def spans(count: int, grain: int = MIN_ENTRIES_PER_THREAD, per_thread: int = 1) -> list[Span]:
    """Cut ``range(count)`` into even spans of at least ``grain``, at most ``per_thread`` for each thread.

    There is always one span. The cuts depend on the count and the settings alone, so results are repeatable.
    """
    most = count // (overrides.get().grain or grain)
    if most < 2 or (threads := get_num_threads()) == 1:
        return [(0, count)]
    parts = min(most, threads * per_thread)
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def parallel_map(function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]) -> list[Result]:
    """Return ``[function(*task) for task in tasks]``, with each free thread taking the next task.

    The caller works too and never waits for a task that has not started, so calls may nest. Tasks see the
    caller's context, NumPy's error state included.
    """
    if len(tasks) < 2 or (threads := get_num_threads()) == 1:
        return [function(*task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = deque(enumerate(tasks))

    def work() -> None:
        try:
            while True:
                try:
                    number, task = waiting.popleft()
                except IndexError:
                    return
                results[number] = function(*task)
        finally:
            waiting.clear()  # After an error or Ctrl-C, no thread starts another task.

    helpers: list[Future[None]] = []
    with suppress(RuntimeError):  # No thread starts at exit or at the system's limit; the caller does it all.
        for _ in range(min(threads, len(tasks)) - 1):
            helpers.append(_pool(threads - 1).submit(copy_context().run, work))
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results
