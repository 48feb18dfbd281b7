"""The ``lexten`` command: arguments in, tables and progress out."""

from lexten.cli.app import main

__all__ = ["main"]
