"""``lexten cp``."""

from typing import Annotated, Any

import numpy as np
import typer

import lexten as lx
from lexten.cli.output import JsonFlag, print_fields, print_json, print_table
from lexten.cli.reading import Input, with_input
from lexten.io.atomic import atomic_write
from lexten.io.summary import split_labels
from lexten.plot import components, save, top_labels
from lexten.plot.canvas import picture_format


@with_input
def cp(
    source: Input,
    rank: Annotated[int, typer.Option(min=1, metavar="R", help="The number of components.")],
    max_iter: Annotated[int, typer.Option(min=1, metavar="N", help="The most sweeps.")] = 50,
    tol: Annotated[float, typer.Option(min=0, metavar="X", help="Stop when the fit gains less.")] = 1e-5,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The seed of the starting factors.")] = 0,
    non_negative: Annotated[
        bool, typer.Option("--non-negative", help="Keep the factors at 0 or above.")
    ] = False,
    stored_only: Annotated[
        bool, typer.Option("--stored-only", help="Take empty cells as unknown, not 0.")
    ] = False,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Labels to show for each dimension.")] = 3,
    out: Annotated[
        str | None, typer.Option(metavar="MODEL.npz", help="Save weights, fit, factor_0, factor_1, ...")
    ] = None,
    plot: Annotated[
        str | None, typer.Option(metavar="PICTURE", help="Draw the components: .png, .svg, .pdf.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find a tensor's CP components and name each by its top labels.

    \b
    Examples:
      lexten cp flights5.tns.gz --rank 8 --out model.npz
      lexten cp flights.csv --dims month,hour,carrier,dest --rank 4 --plot components.png
    """
    if out is not None and not out.lower().endswith(".npz"):
        raise ValueError(f"{out}: a model is saved as .npz")
    if plot is not None:
        picture_format(plot)  # Before the work, which may be long.
    tensor, cube = split_labels(source.load())
    model = lx.cp(
        tensor,
        rank,
        max_iter=max_iter,
        tol=tol,
        seed=seed,
        non_negative=non_negative,
        stored_only=stored_only,
    )
    if out is not None:
        factors: dict[str, Any] = {f"factor_{axis}": factor for axis, factor in enumerate(model.factors)}
        with atomic_write(out) as file:
            np.savez(file, weights=model.weights, fit=model.fit, **factors)
    if plot is not None:
        save(components(model, cube), plot)

    named = list(zip(model.weights, top_labels(model, cube, top), strict=True))
    if as_json:
        listed = [{"weight": weight, "top": labels} for weight, labels in named]
        run = {"fit": model.fit, "sweeps": model.iterations, "converged": model.converged}
        return print_json({"rank": rank, **run, "components": listed})
    sweeps = f"{model.iterations}{'' if model.converged else ', not converged'}"
    print_fields([("fit", f"{model.fit:.4f}"), ("sweeps", sweeps)])
    print()
    rows = [
        [number, f"{weight:.4g}", *(", ".join(map(str, listed)) for listed in labels.values())]
        for number, (weight, labels) in enumerate(named)
    ]
    print_table(["component", "weight", *named[0][1]], rows, right=(0, 1))
