"""CP and Tucker decompositions of sparse tensors."""

from lexten.decompose.hooi import tucker
from lexten.decompose.models import CPModel, TuckerModel
from lexten.decompose.parafac import cp

__all__ = ["CPModel", "TuckerModel", "cp", "tucker"]
