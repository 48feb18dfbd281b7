"""Coordinate descent for many non-negative least-squares problems with one matrix."""

from functools import cache

from lexten.kernels.keys import Values
from lexten.kernels.lanes import Matrix, load, plus, positive_part, store, times
from lexten.kernels.runtime import Kernel, kernel


@cache
def descend(width: int) -> Kernel:
    @kernel(work=lambda start, stop, steps, *rest: (stop - start + rest[-2].size // 2) * len(steps))
    def descend(
        start: int,
        stop: int,
        steps: Matrix,
        rounds: int,
        sums: Matrix,
        sums_scale: Values,
        old: Matrix,
        old_scale: Values,
        turned: Matrix,
        out: Matrix,
    ) -> None:
        """From ``a = old[i] * old_scale``, repeat ``a[r] = max(0, sums[i, r] * sums_scale[r] + steps[r] @ a)``.

        ``turned`` (twice the rank, ``width``) holds a block of rows as columns, so each lane is one problem.
        """
        rank = len(steps)
        for block in range(start, stop, width):
            count = min(width, stop - block)
            for i in range(count):
                for r in range(rank):
                    turned[r, i] = old[block + i, r] * old_scale[r]
                    turned[rank + r, i] = sums[block + i, r] * sums_scale[r]
            for _ in range(rounds):
                for r in range(rank):
                    total = load(turned, rank + r, 0, width)
                    for k in range(rank):
                        total = plus(total, times(load(turned, k, 0, width), steps[r, k]))
                    store(turned, r, 0, positive_part(total))
            for i in range(count):
                for r in range(rank):
                    out[block + i, r] = turned[r, i]

    return descend
