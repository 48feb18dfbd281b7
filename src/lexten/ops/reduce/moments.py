"""Means and variances."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.entries import Entries
from lexten.entries.runs import reduce_runs, spread_runs
from lexten.ops.reduce.fold import fold_lanes
from lexten.ops.reduce.lanes import group_lanes
from lexten.ops.reduce.plan import Plan, Reduced, plan_reduction
from lexten.ops.reduce.ufuncs import is_inexact, operands, reduce_unordered, reduced_dtype, widened

_FLOAT, _INT = np.dtype(np.float64), np.dtype(np.int64)


def warn(message: str) -> None:
    """Warn as NumPy does, in its words, which callers such as xarray filter on."""
    warnings.warn(message, RuntimeWarning, stacklevel=4)


def some_lane(marks: NDArray[np.bool_], plan: Plan) -> bool:
    """Whether a lane is marked, given a mark for each stored lane and last one for all the others."""
    return bool((marks[-1] and len(marks) <= plan.lanes) or marks[:-1].any())


def has_nan(entries: Entries) -> bool:
    return is_inexact(entries.dtype) and bool(entries.fill != entries.fill or np.isnan(entries.values).any())


def some_cell_is_nan(entries: Entries) -> bool:
    values, fill = entries.values, entries.fill
    return bool((fill != fill and entries.nnz < entries.size) or (values != values).any())


def replace_nan(entries: Entries, replacement: Any) -> Entries:
    if not is_inexact(entries.dtype):
        return entries
    values, fill, replacement = entries.values, entries.fill, entries.dtype.type(replacement)
    if (missing := np.isnan(values)).any():
        values = np.where(missing, replacement, values)
    return entries.with_values(values, fill if fill == fill else replacement)


def mean_dtype(entries: Entries, asked: Any) -> np.dtype[Any]:
    if asked is None and entries.dtype.kind in "biu":
        return _FLOAT
    return reduced_dtype(np.add, entries.dtype, asked if asked is None else np.dtype(asked))


def _undefined(plan: Plan, dtype: np.dtype[Any], message: str) -> Entries:
    warn(message)
    return Reduced.constant(plan, np.array(np.nan).astype(dtype)[()]).entries(plan)


def mean(entries: Entries, axis: Any, dtype: Any, keepdims: Any, skip_nan: bool = False) -> Entries:
    plan, dtype = plan_reduction(entries, axis, keepdims), mean_dtype(entries, dtype)
    if not plan.extent:
        return _undefined(plan, dtype, "Mean of empty slice")
    if skip_nan and has_nan(entries):
        return _mean_of_numbers(entries, plan, dtype)
    keys, totals, fill = reduce_unordered(entries, np.add, plan, dtype)
    cells = plan.extent if plan.extent < 2**63 else plan.float_extent
    if totals.dtype.kind == "f":
        totals /= cells
        # Adding the fill value up and dividing again could round it, or overflow.
        return Reduced(keys, totals, entries.fill.real.astype(dtype).astype(totals.dtype)).entries(
            plan, dtype
        )
    with np.errstate(invalid="ignore"):
        return Reduced(keys, totals / cells, fill / cells).entries(plan, dtype)


def _require_inexact(dtype: np.dtype[Any]) -> None:
    if not is_inexact(dtype):
        raise TypeError(
            f"to skip NaN in floating-point values, dtype must be floating-point too, not {dtype}"
        )


def _mean_of_numbers(entries: Entries, plan: Plan, dtype: np.dtype[Any]) -> Entries:
    _require_inexact(dtype)
    wide, missing = widened(dtype), np.isnan(entries.values)
    values, fill = operands(entries, dtype, wide)
    if some_missing := missing.any():
        values = np.where(missing, values.dtype.type(0), values)
    keys, totals, counts = fold_lanes(entries, plan, np.add, values, wide, counted=True)
    numbers = counts
    if fill == fill:
        numbers = plan.float_extent
        if fill:
            np.add(totals, _times(fill, numbers - counts), out=totals)
    if some_missing:
        numbers = numbers - fold_lanes(entries, plan, np.add, missing, _INT, counted=True).totals
    if (fill != fill and len(totals) < plan.lanes) or not numbers.all():
        warn("Mean of empty slice")
    with np.errstate(invalid="ignore"):
        totals /= numbers
    return Reduced(keys, totals, fill).entries(plan, dtype)


def _times(values: Any, counts: NDArray[Any]) -> NDArray[Any]:
    """Multiply, such that none of an infinity or NaN is zero."""
    with np.errstate(invalid="ignore"):
        product = values * counts
    return product if np.isfinite(values).all() else np.where(counts > 0, product, 0)


def _squared(deviations: NDArray[Any]) -> NDArray[Any]:
    if deviations.dtype.kind == "c":
        return np.square(deviations.real) + np.square(deviations.imag)
    return np.square(deviations, out=deviations)


def variance(
    entries: Entries,
    axis: Any,
    dtype: Any,
    keepdims: Any,
    correction: float,
    skip_nan: bool = False,
    root: bool = False,
) -> Entries:
    """The variance or its root, from the deviations about each lane's mean: far from zero, squares would cancel."""
    if entries.dtype.kind in "mM":
        raise TypeError(f"values of type {entries.dtype} have no variance; convert them with astype")
    plan, result = plan_reduction(entries, axis, keepdims), mean_dtype(entries, dtype)
    if dtype is None and result.kind == "c":
        result = np.empty(0, result).real.dtype
    if not plan.extent:
        return _undefined(plan, result, "Degrees of freedom <= 0 for slice")
    wide = np.result_type(entries.dtype, np.float64)
    skip_nan = skip_nan and is_inexact(entries.dtype)
    if skip_nan:
        _require_inexact(result)
    lanes = group_lanes(entries, plan)
    values, offsets, fill = lanes.values.astype(wide, copy=False), lanes.offsets, entries.fill.astype(wide)
    # Each array by lane ends with one that stores nothing.
    stored = np.append(lanes.counts, 0)
    absent = plan.float_extent - stored
    if skip_nan and fill != fill:
        absent, fill = np.zeros(len(stored)), wide.type(0)
    missing = np.isnan(values) if skip_nan else None
    if missing is not None and missing.any():
        values = np.where(missing, 0, values)
        stored[:-1] -= reduce_runs(np.add, missing, offsets, _INT)
    else:
        missing = None
    cells = stored + absent

    with np.errstate(invalid="ignore", divide="ignore"):
        totals = np.append(reduce_runs(np.add, values, offsets), 0)
        means = (totals + _times(fill, absent) if fill else totals) / cells
        if fill and np.isfinite(fill):
            # Measured from the fill value, the mean's rounding is not multiplied by a vast number of cells.
            means = np.where(absent > stored, fill + (totals - stored * fill) / cells, means)
        deviations = spread_runs(means[:-1], offsets)
        deviations -= values
        if missing is not None:
            deviations[missing] = 0
        squares = _times(_squared(means - fill), absent)
        squares[:-1] += reduce_runs(np.add, _squared(deviations), offsets)
        freedom = cells - correction
        if (spent := freedom <= 0).any():
            if some_lane(spent, plan):
                warn("Degrees of freedom <= 0 for slice")
            freedom[spent] = np.nan if skip_nan else 0
        squares /= freedom
        if skip_nan:
            squares[cells == 0] = np.nan if correction >= 0 else 0
    return Reduced.fill_last(lanes.keys, np.sqrt(squares, out=squares) if root else squares).entries(
        plan, result
    )
