"""The notebook view of a tensor: its facts, where its entries lie, and the first few of them."""

import math
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.memory import format_bytes

SHOWN_ENTRIES = 5
SHOWN_CHARACTERS = 60
BARS = 48


def bin_width(extent: int, most: int) -> int:
    """The least whole width at which ``most`` bins cover an extent. Uneven bins would show as stripes."""
    return max(-(-extent // most), 1)


def _text(value: Any) -> str:
    text = str(value)
    return escape(text if len(text) <= SHOWN_CHARACTERS else text[: SHOWN_CHARACTERS - 1] + "…")


def _table(header: list[str], rows: list[list[str]]) -> str:
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _histogram(indices: NDArray[Any], extent: int) -> str:
    if not indices.size:
        return ""
    width = bin_width(extent, BARS)
    count = -(-extent // width)
    totals = np.bincount(indices // width, minlength=count)
    heights = np.ceil(totals * (20 / totals.max())).astype(int)
    bars = "".join(f"M{n} 20v-{height}h.9v{height}z" for n, height in enumerate(heights) if height)
    return (
        f'<svg width="192" height="20" viewBox="0 0 {count} 20" preserveAspectRatio="none" role="img">'
        f'<title>entries along this dimension</title><path d="{bars}" fill="#3b82c4"/></svg>'
    )


def summary_html(x: Any, labels: Mapping[str, NDArray[Any]] | None = None, name: str | None = None) -> str:
    """Describe a ``SparseTensor``, with the names and labels of its dimensions if it has them."""
    entries = x._entries
    coords, values = entries.between(0, SHOWN_ENTRIES).coords(), entries.values
    dims = [_text(dim) for dim in (range(x.ndim) if labels is None else labels)]
    arrays = None if labels is None else list(labels.values())

    def label(axis: int, index: int) -> str:
        return _text(index if arrays is None else arrays[axis][index])

    cells = math.prod(x.shape)
    title = ("SparseTensor" if labels is None else "Cube") + ("" if name is None else f" {_text(name)}")
    facts = (
        f"{' × '.join(f'{extent:,}' for extent in x.shape) or 'scalar'}, {_text(x.dtype)}, "
        f"{x.nnz:,} entries (density {x.nnz / cells if cells else 0:.3g}), fill value {_text(x.fill_value)}, "
        f"order {tuple(x.order)}, {format_bytes(x.nbytes)}"
    )
    by_dimension = [
        [
            dims[axis],
            f"{n:,}",
            f"{label(axis, 0)} … {label(axis, n - 1)}" if n else "",
            _histogram(entries.coords((axis,))[0], n),
        ]
        for axis, n in enumerate(x.shape)
    ]
    first = [
        [*(label(axis, index) for axis, index in enumerate(coords[:, n])), _text(values[n])]
        for n in range(min(x.nnz, SHOWN_ENTRIES))
    ]
    if x.nnz > SHOWN_ENTRIES:
        first.append(["…"] * (x.ndim + 1))
    return (
        # The classes keep MathJax from reading a label such as $x$ as a formula.
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{title}</strong>: {facts}</p>'
        + _table(["dimension", "size", "range", "entries"], by_dimension)
        + _table([*dims, "value" if name is None else _text(name)], first)
        + "</div>"
    )
