"""One sparse tensor times several dense factors, in one threaded pass over its entries.

The fill value must be zero, and a stored zero contributes nothing. Extents are trusted to match.
"""

from lexten.contract.factors.chain import mode_product_rows
from lexten.contract.factors.shared_rank import FactorProducts, mttkrp, shared_rank_rows

__all__ = ["FactorProducts", "mode_product_rows", "mttkrp", "shared_rank_rows"]
