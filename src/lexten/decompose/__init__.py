"""CP and Tucker decompositions of sparse tensors."""

from lexten.decompose.models import CPModel, TuckerModel
from lexten.decompose.parafac import cp
from lexten.decompose.hooi import tucker

__all__ = ["CPModel", "TuckerModel", "cp", "tucker"]
