"""Scans, sorts, searches and sets."""

__all__: list[str] = []
