"""Loops that merge two sequences of strictly increasing keys.

``mark_steps`` compares the keys and writes down the path of the merge, one byte a step. That gives the size of
the result before it is allocated, and the loops that follow the path have no comparison to wait for.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.kernels.keys import Keys, Values, precedes
from lexten.kernels.markers import inline
from lexten.kernels.primitives import choose
from lexten.kernels.runtime import kernel

Steps = NDArray[np.uint8]

# The step taken at keys a[i] and b[j] is steps[i + j]. A step in both leaves a zero after it.
IN_A, IN_B, IN_BOTH = 1, 2, 3


@inline
def _cut(a: Keys, b: Keys, passed: int) -> tuple[int, int]:
    """The positions in ``a`` and ``b`` after ``passed`` keys in all, or one more so as not to part equal keys."""
    low, high = max(passed - len(b[0]), 0), min(passed, len(a[0]))
    while low < high:
        middle = (low + high) >> 1
        if precedes(b, passed - middle - 1, a, middle):
            high = middle
        else:
            low = middle + 1
    j = passed - low
    if low > 0 and j < len(b[0]) and not precedes(a, low - 1, b, j):
        j += 1
    return low, j


@inline
def _step(a: Keys, i: int, b: Keys, j: int, steps: Steps) -> tuple[Any, Any]:
    in_a, in_b = 1 - np.int64(precedes(b, j, a, i)), 1 - np.int64(precedes(a, i, b, j))
    steps[i + j] = in_a + 2 * in_b
    return i + in_a, j + in_b


@inline
def _finish(a: Keys, i: int, a_end: int, b: Keys, j: int, b_end: int, steps: Steps) -> None:
    while i < a_end and j < b_end:
        i, j = _step(a, i, b, j, steps)
    rest = IN_A if i < a_end else IN_B
    for at in range(i + j, a_end + b_end):
        steps[at] = rest


@kernel
def mark_steps(start: int, stop: int, a: Keys, b: Keys, steps: Steps) -> tuple[int, int, int, int]:
    """Mark the path from ``start`` keys passed to ``stop``. Returns where it begins in each, and how many
    distinct and how many shared keys it passes."""
    # Each step waits for the one before, so three stretches are walked side by side.
    a0, b0 = _cut(a, b, start)
    a1, b1 = _cut(a, b, start + (stop - start) // 3)
    a2, b2 = _cut(a, b, stop - (stop - start) // 3)
    a3, b3 = _cut(a, b, stop)
    for at in range(a0 + b0, a3 + b3):
        steps[at] = 0
    i0, j0, i1, j1, i2, j2 = a0, b0, a1, b1, a2, b2
    safe = 1
    while safe > 0:
        safe = min(a1 - i0, b1 - j0, a2 - i1, b2 - j1, a3 - i2, b3 - j2)
        for _ in range(safe):
            i0, j0 = _step(a, i0, b, j0, steps)
            i1, j1 = _step(a, i1, b, j1, steps)
            i2, j2 = _step(a, i2, b, j2, steps)
    _finish(a, i0, a1, b, j0, b1, steps)
    _finish(a, i1, a2, b, j1, b2, steps)
    _finish(a, i2, a3, b, j2, b3, steps)
    shared: Any = 0
    for at in range(a0 + b0, a3 + b3):
        shared += np.int64(steps[at] == IN_BOTH)
    return a0, b0, a3 + b3 - a0 - b0 - shared, shared


@kernel
def unite(
    i: int,
    j: int,
    at: int,
    steps: Steps,
    a: Keys,
    b: Keys,
    a_values: Values,
    b_values: Values,
    a_fill: Values,
    b_fill: Values,
    keys: Keys,
    a_out: Values,
    b_out: Values | None,
) -> None:
    """From ``i, j`` on, fill ``a_out`` and ``b_out``, and ``keys`` from ``at``. Trusts: neither side is empty.

    Without ``b_out``, the values of ``b`` stand in for those that ``a`` lacks.
    """
    a_last, b_last, a_absent, b_absent = len(a_values) - 1, len(b_values) - 1, a_fill[0], b_fill[0]
    done, passed = 0, i + j
    while done < len(a_out):
        step: Any = np.int64(steps[passed])
        in_a, in_b = step & IN_A, step >> 1
        a_at, b_at = min(i, a_last), min(j, b_last)
        for word in range(len(keys)):
            keys[word][at + done] = choose(in_a != 0, a[word][a_at], b[word][b_at])
        if b_out is None:
            a_out[done] = choose(in_a != 0, a_values[a_at], b_values[b_at])
        else:
            a_out[done] = choose(in_a != 0, a_values[a_at], a_absent)
            b_out[done] = choose(in_b != 0, b_values[b_at], b_absent)
        i += in_a
        j += in_b
        done += in_a | in_b
        passed += 1


@kernel
def intersect(
    i: int, j: int, at: int, steps: Steps, a: Keys, a_values: Values, b_values: Values,
    keys: Keys, a_out: Values, b_out: Values,
) -> None:  # fmt: skip
    """As ``unite``, for the shared keys alone."""
    done, passed = 0, i + j
    while done < len(a_out):
        step: Any = np.int64(steps[passed])
        # Write always, advance on a match: a branch here would be mispredicted.
        for word in range(len(keys)):
            keys[word][at + done] = a[word][i]
        a_out[done], b_out[done] = a_values[i], b_values[j]
        i += step & IN_A
        j += step >> 1
        done += step & (step >> 1)
        passed += 1
