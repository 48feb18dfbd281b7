"""``python -m benchmarks [PART ...] [ROW ...]`` runs the main table. The other modules run on their own."""

import sys

from benchmarks.sparse_table import main

main(sys.argv[1:])
