"""Broadcasting, for shapes of any number of cells."""

from lexten.entries import Entries
from lexten.ops.rearrange.copies import tile
from lexten.ops.rearrange.reshapes import at_rank


def broadcast_to(entries: Entries, shape: tuple[int, ...]) -> Entries:
    """Stretch extents of 1, without a sort. The stored order stays, behind any new leading dimensions."""
    if shape == entries.shape:
        return entries
    entries = at_rank(entries, len(shape))
    return tile(
        entries, tuple([new if old == 1 else 1 for old, new in zip(entries.shape, shape, strict=True)])
    )
