"""The public functions, one group a module. Each module lists its names in ``__all__``."""
