"""Figures, and users' text on them."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexten.extras import optional_module
from lexten.io.atomic import atomic_write

# Or a label with two dollar signs would be read as a formula, or be handed to LaTeX.
LITERAL = {"parse_math": False, "usetex": False}
MAX_LABEL_CHARACTERS = 24
DOTS_PER_INCH = 130


def new_figure(width: float, height: float) -> Any:
    """Return a pyplot figure of this size in inches, so that ``plt.show()`` and notebooks show it."""
    return optional_module("matplotlib.pyplot", "plot").figure(figsize=(width, height), layout="constrained")


def short(label: Any, most: int = MAX_LABEL_CHARACTERS) -> str:
    """Write a label on one line, without control characters."""
    text = str(label)
    text = text if len(text) <= most else text[: most - 1] + "…"
    return "".join(character if character.isprintable() else " " for character in text)


def label_ticks(axis: Any, extent: int, labels: NDArray[Any] | None, most: int, **style: Any) -> None:
    """Mark an axis that runs over indices with at most ``most`` of them, or with their labels."""
    if labels is None:
        axis.set_major_locator(
            optional_module("matplotlib.ticker", "plot").MaxNLocator(4, integer=True, min_n_ticks=1)
        )
        return
    step = max(-(-extent // most), 1)
    places = range(step // 2 if most <= 2 else 0, extent, step)  # Long labels at the ends would stick out.
    axis.set_ticks(np.array(places), [short(labels[place]) for place in places], **LITERAL, **style)


def picture_format(path: str | os.PathLike[str]) -> str:
    """Return the format that an extension names, or refuse it."""
    canvas = optional_module("matplotlib.backend_bases", "plot").FigureCanvasBase
    known = sorted(set(canvas.get_supported_filetypes()) - {"pgf"})  # That one hands the labels to LaTeX.
    format = Path(path).suffix[1:].lower() or "png"
    if format not in known:
        raise ValueError(f"{os.fspath(path)}: a picture's name must end in one of .{', .'.join(known)}")
    return format


def save(figure: Any, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically, in the format that the extension names: .png, .svg, .pdf and others."""
    format = picture_format(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=format, dpi=DOTS_PER_INCH)
