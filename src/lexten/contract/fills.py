"""Contractions with fill values other than zero, or with NaN and infinities, as sums of plain ones."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lexten.contract.expression import Expression, bind
from lexten.contract.steps import run_steps
from lexten.contract.terms import Array, Form, Value, in_form, within, without
from lexten.entries import Entries, prune
from lexten.ops.elementwise import apply
from lexten.ops.rearrange.reshapes import expand_dims

Function = Callable[..., Any]

BAND_RATIO = (
    2.0**-28
)  # Of the least to the largest size in a band, whose sums then keep 25 bits of the least.
MAX_BAND_PRODUCTS = 9


def is_filled(operand: Value) -> bool:
    return type(operand) is Entries and bool(operand.fill != 0)


def is_finite(operand: Value) -> bool:
    if isinstance(operand, Entries):
        return bool(np.isfinite(operand.fill) and np.isfinite(operand.values).all())
    return bool(np.isfinite(operand).all())


def contract_by_algebra(expression: Expression, operands: Sequence[Value], form: Form, whole: bool) -> Value:
    """Contract operands of one type. They are ``whole`` if they hold whole numbers, which do not round."""
    algebra = _Algebra(expression, Form.DENSE if form is Form.DENSE else Form.SPARSE)
    with np.errstate(all="ignore"):
        if whole:
            return in_form(algebra.shifted(operands), form)
        wide = np.result_type(operands[0].dtype, np.float64)
        operands = [_mapped(lambda values: values.astype(wide, copy=False), each) for each in operands]
        return in_form(algebra.counted(operands), form)


class _Algebra:
    def __init__(self, expression: Expression, form: Form) -> None:
        self._expression, self._form = expression, form

    def shifted(self, operands: Sequence[Value]) -> Value:
        """Write each filled operand as a constant plus entries over zero, and multiply the brackets out."""
        fills = {
            at: each.fill for at, each in enumerate(operands) if isinstance(each, Entries) and is_filled(each)
        }
        over_zero = [
            _mapped(lambda values, fill=fills[at]: values - fill, each) if at in fills else each
            for at, each in enumerate(operands)
        ]
        parts = []
        for constants in _subsets(list(fills)):
            part = self._without(constants, over_zero)
            for at in constants:
                part = _mapped(functools.partial(np.multiply, fills[at]), part)
            parts.append(part)
        return _total(parts)

    def split(self, operands: Sequence[Value]) -> Value:
        """Sum the stored and the unstored cells of each filled operand apart, as floating point needs.

        The unstored cells are all cells less the stored ones. That difference need not round to zero where none
        is unstored, so they are counted too. It would also lose small values beside a huge one that only stored
        cells meet, so the other operands are taken in bands of like size.
        """
        filled = [at for at, each in enumerate(operands) if is_filled(each)]
        parts = []
        for unstored in _subsets(filled):
            chosen = [
                _half(each, at in unstored) if isinstance(each, Entries) and at in filled else each
                for at, each in enumerate(operands)
            ]
            if not unstored:
                parts.append(self.shifted(chosen))
                continue
            most = int(MAX_BAND_PRODUCTS ** (1 / max(len(chosen) - len(unstored), 1)))
            bands = [[each] if at in unstored else _bands(each, most) for at, each in enumerate(chosen)]
            parts.append(_total(map(self._where_reached, itertools.product(*bands))))
        return _total(parts)

    def _where_reached(self, operands: Sequence[Value]) -> Value:
        counts = self.shifted([_mapped(_not_zero, each) for each in operands])
        return _combined(lambda total, count: np.where(count > 0, total, 0), self.shifted(operands), counts)

    def counted(self, operands: Sequence[Value]) -> Value:
        """Sum the finite products, and count the others: they make an infinity if they all are that one."""
        suspects = [at for at, each in enumerate(operands) if not is_finite(each)]
        if not suspects:
            return self.split(operands)
        finite = self.split(
            [_mapped(lambda values: np.where(np.isfinite(values), values, 0), x) for x in operands]
        )

        def count(mark: Function, others: Sequence[Value]) -> Value:
            marked = ([*others[:at], _mapped(mark, operands[at]), *others[at + 1 :]] for at in suspects)
            return _total([self.shifted(each) for each in marked])

        # A zero of a sparse operand contributes nothing, but one of a dense operand makes NaN of an infinity.
        present = [_mapped(_not_zero, x) if isinstance(x, Entries) else np.ones(x.shape) for x in operands]
        reached = count(lambda values: 1.0 - np.isfinite(values), present)
        dtype = operands[0].dtype
        if dtype.kind == "c" or not any(_has_infinity(operands[at]) for at in suspects):
            nan = complex(np.nan, np.nan) if dtype.kind == "c" else np.nan
            return _combined(lambda total, odd: np.where(odd > 0, nan, total), finite, reached)
        signed = count(lambda values: _sign(values) * np.isinf(values), [_mapped(_sign, x) for x in operands])
        return _combined(_with_infinities, finite, reached, signed)

    def _without(self, ones: Sequence[int], operands: Sequence[Value]) -> Value:
        """Contract as if these operands held only ones. Output axes that only they have get an extent of 1."""
        expression, dtype = self._expression, operands[0].dtype
        inputs = tuple([labels for at, labels in enumerate(expression.inputs) if at not in ones])
        rest = [each for at, each in enumerate(operands) if at not in ones]
        labels = "".join(inputs)
        part: Value = np.ones((), dtype)
        if rest:
            smaller = bind(
                "einsum", inputs, within(expression.output, labels), tuple([each.shape for each in rest])
            )
            sparse = any(isinstance(each, Entries) for each in rest)
            part = run_steps(smaller, rest, self._form if sparse else Form.DENSE)
        extents = [
            expression.extents[x] for x in without("".join(expression.extents), labels + expression.output)
        ]
        if extents:
            count = (
                np.uint64(math.prod(extents) % 2**64)
                if dtype.kind in "iu"
                else math.prod(map(float, extents))
            )
            part = _mapped(functools.partial(np.multiply, np.array(count).astype(dtype)), part)
        missing = [axis for axis, label in enumerate(expression.output) if label not in labels]
        return expand_dims(part, missing) if isinstance(part, Entries) else np.expand_dims(part, missing)


def _subsets(items: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return itertools.chain.from_iterable(
        itertools.combinations(items, count) for count in range(len(items) + 1)
    )


def _half(entries: Entries, unstored: bool) -> Entries:
    """The stored or the unstored cells, with zero in place of the others."""
    if unstored:
        return entries.with_values(np.zeros_like(entries.values), entries.fill)
    return prune(entries.with_values(entries.values, entries.dtype.type(0)))


def _bands(operand: Value, most: int) -> list[Value]:
    """Up to ``most`` parts that add up to a finite operand over zero, from its largest values down."""
    sizes = np.abs(operand.values if isinstance(operand, Entries) else operand)
    limit = sizes.max(initial=0) * BAND_RATIO
    if most == 1 or not ((sizes < limit) & (sizes > 0)).any():
        return [operand]
    large = _mapped(lambda values: np.where(np.abs(values) < limit, 0, values), operand)
    small = _mapped(lambda values: np.where(np.abs(values) < limit, values, 0), operand)
    return [large, *_bands(small, most - 1)]


def _mapped(function: Function, operand: Value) -> Value:
    if isinstance(operand, Entries):
        return prune(operand.with_values(function(operand.values), function(np.array([operand.fill]))[0]))
    return np.asarray(function(operand))


def _combined(function: Function, *values: Value) -> Value:
    if any(isinstance(each, Entries) for each in values):
        return apply(function, values)
    return np.asarray(function(*values))


def _total(parts: Iterable[Value]) -> Value:
    return functools.reduce(functools.partial(_combined, np.add), parts)


def _not_zero(values: Array) -> Array:
    return (values != 0).astype(np.float64)


def _sign(values: Array) -> Array:
    return (values > 0).astype(np.float64) - (values < 0)


def _has_infinity(operand: Value) -> bool:
    if isinstance(operand, Entries):
        return bool(np.isinf(operand.fill) or np.isinf(operand.values).any())
    return bool(np.isinf(operand).any())


def _with_infinities(finite: Array, reached: Array, signed: Array) -> Array:
    return np.where(reached > 0, np.where(abs(signed) == reached, signed * np.inf, np.nan), finite)
