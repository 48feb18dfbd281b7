"""Functions that pick cells."""

__all__: list[str] = []
