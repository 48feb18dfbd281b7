"""Planning and running contractions of sparse entries and dense arrays."""
