"""Methods that move cells without changing their values."""

from typing import Any, Self

from lexten.entries.layout import as_axes
from lexten.tensor.base import TensorBase


class RearrangeMethods(TensorBase):
    def transpose(self, axes: Any = None, *more: int) -> Self:
        """Permute the dimensions, reversing them by default. No entry moves: only ``order`` changes."""
        if axes is None:
            return self._wrap(self._entries.transposed(range(self.ndim)[::-1]))
        permutation = as_axes((axes, *more) if more else axes, self.ndim, "axes")
        if len(permutation) != self.ndim:
            raise ValueError(f"axes {permutation} don't match a tensor of {self.ndim} dimensions")
        return self._wrap(self._entries.transposed(permutation))

    @property
    def T(self) -> Self:
        return self.transpose()
