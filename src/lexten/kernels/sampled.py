"""The loop that samples a product of dense factors at sparse entries."""

from functools import cache
from typing import Any

from numpy.typing import NDArray

from lexten.kernels.keys import Values
from lexten.kernels.lanes import load, plus, sum_lanes, times, zero_lanes
from lexten.kernels.primitives import prefetch
from lexten.kernels.runtime import Kernel, kernel

Rows = tuple[NDArray[Any], ...]
Factors = tuple[Values, ...]

ENTRIES_AHEAD = 12
MAX_LINES_AHEAD = 8  # The processor fetches the rest of a longer row by itself.


@cache
def sample(width: int, per_line: int) -> Kernel:
    """Sum ``width`` columns at a time. A cache line holds ``per_line`` values."""

    @kernel(
        work=lambda start, stop, rows, factors, *_: (stop - start) * (5 + 3 * factors[0].shape[1] // width)
    )
    def sample_rows(start: int, stop: int, rows: Rows, factors: Factors, values: Values, out: Values) -> None:
        """Scale each value by the summed product of its row of each factor."""
        length = factors[0].shape[1]
        whole, fetched = length - length % width, min(length, MAX_LINES_AHEAD * per_line)
        for i in range(start, stop):
            ahead = min(i + ENTRIES_AHEAD, stop - 1)
            for factor in range(len(factors)):
                if rows[factor][ahead] != rows[factor][ahead - (ahead > 0)]:
                    first = rows[factor][ahead] * length
                    for line in range(0, fetched, per_line):
                        prefetch(factors[factor], first + line)
                    prefetch(factors[factor], first + fetched - 1)
            totals = zero_lanes(factors[0], width)
            for j in range(0, whole, width):
                terms = load(factors[0], rows[0][i], j, width)
                for factor in range(1, len(factors)):
                    terms = times(terms, load(factors[factor], rows[factor][i], j, width))
                totals = plus(totals, terms)
            total = sum_lanes(totals)
            for j in range(whole, length):
                term = factors[0][rows[0][i], j]
                for factor in range(1, len(factors)):
                    term = term * factors[factor][rows[factor][i], j]
                total += term
            out[i] = values[i] * total

    return sample_rows
