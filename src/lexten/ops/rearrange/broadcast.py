"""Broadcasting, for shapes of any number of cells."""

from collections.abc import Sequence

from lexten.entries import Entries
from lexten.ops.rearrange.copies import tile
from lexten.ops.rearrange.reshapes import at_rank


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """``np.broadcast_shapes``, which itself refuses a shape of more cells than an int64 counts."""
    common = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, extent in enumerate(shape, len(common) - len(shape)):
            if common[dim] == 1:
                common[dim] = extent
            elif extent not in (1, common[dim]):
                named = " ".join([str(tuple(each)) for each in shapes])
                raise ValueError(
                    f"shape mismatch: operands could not be broadcast together with shapes {named}"
                )
    return tuple(common)


def broadcast_to(entries: Entries, shape: tuple[int, ...]) -> Entries:
    """Stretch extents of 1, without a sort. The stored order stays, behind any new leading dimensions."""
    if shape == entries.shape:
        return entries
    entries = at_rank(entries, len(shape))
    return tile(
        entries, tuple([new if old == 1 else 1 for old, new in zip(entries.shape, shape, strict=True)])
    )
