"""Pictures of tensors and of their CP components. They need matplotlib, which the ``plot`` extra installs."""

from lexten.plot.canvas import save
from lexten.plot.density import spy
from lexten.plot.factors import components, top_labels

__all__ = ["components", "save", "spy", "top_labels"]
