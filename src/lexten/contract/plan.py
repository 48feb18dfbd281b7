"""The sequence of steps for a contraction, chosen by the entries that each would read and write."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from lexten.contract.expression import Expression
from lexten.contract.terms import within, without

Method = Literal["pair", "sampled", "shared rank", "mode products"]
Groups = tuple[tuple[int, ...], ...]

MAX_EXHAUSTIVE = 5  # Operands. With more, the cheapest step is taken until this many are left.

# Rough nanoseconds for one multiply-add, and for writing one entry.
DENSE_PRODUCT, MIXED_PRODUCT, SPARSE_PRODUCT = 0.05, 0.3, 4.0
DENSE_CELL, SPARSE_ENTRY = 1.0, 8.0


class Operand(NamedTuple):
    """An input or the result of a step. Steps number their results on from the inputs."""

    number: int
    labels: str
    sparse: bool
    entries: float


class Step(NamedTuple):
    """A fused step lists its sparse operand first."""

    method: Method
    operands: tuple[Operand, ...]
    result: Operand
    cost: float


def as_path(optimize: Any) -> Groups | None:
    """The path in an ``optimize=`` argument. NumPy's names for its searches all mean ours."""
    if optimize is None or isinstance(optimize, bool | np.bool_ | str):
        return None
    if isinstance(optimize, tuple) and len(optimize) == 2 and isinstance(optimize[1], str):
        optimize = optimize[0]  # All that einsum_path returned.
    if isinstance(optimize, list | tuple) and optimize:
        if not isinstance(optimize[0], str) or optimize[0] == "einsum_path":
            return tuple([tuple(map(operator.index, group)) for group in optimize if group != "einsum_path"])
        if len(optimize) == 2:
            return None  # A search, and a limit on its memory.
    raise TypeError(f"einsum: optimize is a flag, the name of a search, or a path, not {optimize!r}")


@lru_cache(maxsize=1024)
def plan_steps(
    expression: Expression, counts: tuple[int | None, ...], path: Groups | None = None
) -> tuple[Step, ...]:
    """Plan for operands that store about ``counts`` entries, where None is dense.

    Inputs are taken with their diagonals drawn, and summed over the labels that nothing else has. A ``path``, in
    NumPy's form, fixes which operands are joined first.
    """
    planner = _Planner(expression)
    operands = []
    for number, count in enumerate(counts):
        labels = shared_labels(expression)[number]
        operands.append(planner.operand(number, labels, count))
    steps: list[Step] = []
    for group in path or (tuple(range(len(operands))),):
        if not group or len(set(group)) < len(group) or not all(0 <= at < len(operands) for at in group):
            raise ValueError(
                f"einsum: {group} in the path does not pick from the {len(operands)} operands left"
            )
        chosen = [operands[at] for at in group]
        operands = [each for each in operands if each not in chosen]
        needed = expression.output + "".join(each.labels for each in operands)
        found = planner.search(chosen, needed, len(counts) + len(steps))
        steps += found
        operands.append(found[-1].result if found else chosen[0])
    if len(operands) > 1:
        raise ValueError(f"einsum: the path leaves {len(operands)} operands, not one")
    return tuple(steps)


@lru_cache(maxsize=1024)
def shared_labels(expression: Expression) -> tuple[str, ...]:
    """The distinct labels of each input that the output or another input has too."""
    distinct = ["".join(dict.fromkeys(labels)) for labels in expression.inputs]
    every = "".join(distinct) + expression.output
    return tuple("".join(label for label in labels if every.count(label) > 1) for labels in distinct)


def _after(operands: Sequence[Operand], step: Step) -> list[Operand]:
    return [*(each for each in operands if each not in step.operands), step.result]


class _Planner:
    def __init__(self, expression: Expression) -> None:
        self._extents = expression.extents

    def size(self, labels: str) -> float:
        return min(math.prod(float(self._extents[label]) for label in labels), 1e100)

    def operand(self, number: int, labels: str, entries: float | None) -> Operand:
        size = self.size(labels)
        return Operand(number, labels, entries is not None, size if entries is None else min(entries, size))

    def search(self, operands: Sequence[Operand], needed: str, number: int) -> list[Step]:
        """The cheapest steps that leave one operand, with the ``needed`` labels."""
        taken: list[Step] = []
        while len(operands) > MAX_EXHAUSTIVE:
            steps = self._steps(operands, needed, number + len(taken))
            taken.append(min(steps, key=lambda step: step.cost / (len(step.operands) - 1)))
            operands = _after(operands, taken[-1])
        number += len(taken)
        ways = (
            [step, *self.search(_after(operands, step), needed, number + 1)]
            for step in self._steps(operands, needed, number)
        )
        return taken + min(ways, key=lambda way: sum(step.cost for step in way), default=[])

    def _steps(self, operands: Sequence[Operand], needed: str, number: int) -> Iterator[Step]:
        def kept(group: Sequence[Operand]) -> str:
            later = needed + "".join(each.labels for each in operands if each not in group)
            return within("".join(dict.fromkeys("".join(each.labels for each in group))), later)

        dense = [each for each in operands if not each.sparse]
        for tensor in (each for each in operands if each.sparse):
            for factors in self._factor_groups(tensor, dense, kept):
                if step := self._fused(tensor, factors, kept([tensor, *factors]), number):
                    yield step
        sampled_by = "".join(each.labels for each in operands if each.sparse)
        for a, b in itertools.combinations(operands, 2):
            step = self._pair(a, b, kept([a, b]), number)
            # Two dense operands never grow into a Khatri-Rao or outer product that a sparse one would only sample.
            grows = not step.result.sparse and step.result.entries > a.entries + b.entries
            if a.sparse or b.sparse or not (grows and within(step.result.labels, sampled_by)):
                yield step

    def _factor_groups(
        self, tensor: Operand, dense: Sequence[Operand], kept: Callable[[Sequence[Operand]], str]
    ) -> Iterator[list[Operand]]:
        """Dense operands on the tensor's axes: those with the same other labels, and matrices with any."""
        touching = [each for each in dense if within(each.labels, tensor.labels)]
        by_rank: dict[frozenset[str], list[Operand]] = {}
        for each in touching:
            by_rank.setdefault(frozenset(without(each.labels, tensor.labels)), []).append(each)
        matrices = [
            each
            for each in touching
            if len(each.labels) == 2 and not within(within(each.labels, tensor.labels), kept([tensor, each]))
        ]
        yield from (group for group in (*by_rank.values(), matrices) if len(group) > 1)

    def _fused(self, tensor: Operand, factors: Sequence[Operand], labels: str, number: int) -> Step | None:
        modes = [within(each.labels, tensor.labels) for each in factors]
        ranks = [without(each.labels, tensor.labels) for each in factors]
        same_rank = all(set(rank) == set(ranks[0]) for rank in ranks)
        one_mode_each = all(len(mode) == 1 for mode in modes) and len(set(modes)) == len(modes)
        columns = self.size(without(labels, tensor.labels))
        method: Method
        if same_rank and ranks[0] and not within(ranks[0], labels):
            method, products = "sampled", self.size(ranks[0]) * len(factors) / 2
        elif one_mode_each and same_rank and len(ranks[0]) <= 1:
            method, products = "shared rank", columns
        elif one_mode_each and without(labels, tensor.labels) == "".join(ranks) and all(ranks):
            if within("".join(modes), labels):
                return None
            method, products = "mode products", max(map(self.size, ranks))
        else:
            return None
        result = self._rows(number, labels, tensor)
        return Step(
            method, (tensor, *factors), result, MIXED_PRODUCT * tensor.entries * products + _written(result)
        )

    def _rows(self, number: int, labels: str, tensor: Operand) -> Operand:
        """A dense row for each position that the tensor reaches."""
        entries = tensor.entries * self.size(without(labels, tensor.labels))
        return self.operand(number, labels, entries)

    def _pair(self, a: Operand, b: Operand, labels: str, number: int) -> Step:
        if a.sparse and b.sparse:
            # As a database does, take it that the operand with fewer distinct keys finds all of them in the other.
            keys = min(max(a.entries, b.entries), self.size(within(a.labels, b.labels)))
            products = a.entries * b.entries / max(keys, 1)
            result = self.operand(number, labels, products)
            cost = SPARSE_PRODUCT * (products + a.entries + b.entries)
        elif a.sparse or b.sparse:
            tensor, array = (a, b) if a.sparse else (b, a)
            result = self._rows(number, labels, tensor)
            cost = tensor.entries * (1 + MIXED_PRODUCT * self.size(without(array.labels, tensor.labels)))
        else:
            result = self.operand(number, labels, None)
            cost = DENSE_PRODUCT * self.size(a.labels + without(b.labels, a.labels))
        return Step("pair", (a, b), result, cost + _written(result))


def _written(result: Operand) -> float:
    return result.entries * (SPARSE_ENTRY if result.sparse else DENSE_CELL)
