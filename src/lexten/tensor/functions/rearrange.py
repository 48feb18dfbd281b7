"""Functions that move cells without changing their values."""

__all__: list[str] = []
