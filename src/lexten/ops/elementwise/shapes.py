"""Broadcasting of shapes, which unlike NumPy's may have any number of cells."""

from functools import lru_cache

Shape = tuple[int, ...]


@lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that all of these broadcast to.

    >>> broadcast_shapes((2**40, 1), (2**40,), ())
    (1099511627776, 1099511627776)
    """
    joint = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, extent in enumerate(shape, len(joint) - len(shape)):
            if joint[dim] == 1:
                joint[dim] = int(extent)
            elif extent not in (1, joint[dim]):
                raise ValueError(
                    f"operands could not be broadcast together with shapes {' '.join(map(str, shapes))}"
                )
    return tuple(joint)


@lru_cache(maxsize=1024)
def within(inner: Shape, outer: Shape) -> bool:
    """Whether one shape broadcasts to another of its rank."""
    return all(small in (1, large) for small, large in zip(inner, outer, strict=True))
