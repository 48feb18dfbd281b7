"""Importing the libraries that only some features need."""

from importlib import import_module
from types import ModuleType


def optional_module(name: str, extra: str) -> ModuleType:
    """Import ``name``, or raise an ImportError that names the extra which installs it."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {name.partition('.')[0]}, which is in lexten's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of lexten',
            name=error.name,
        ) from error
