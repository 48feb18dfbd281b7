"""The ways in which a file and a tensor can fail to fit."""

__all__ = ["FormatError"]


class FormatError(ValueError):
    """A file is damaged, ambiguous or not a tensor. ``line`` counts from 1, and is None in a binary file."""

    def __init__(self, reason: str, line: int | None = None, file: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line
        self.file = file

    def __str__(self) -> str:
        place = [self.file, None if self.line is None else f"line {self.line}"]
        prefix = ", ".join(filter(None, place))
        return f"{prefix}: {self.reason}" if prefix else self.reason


class NotATensor(FormatError):
    """A file is a table, which becomes a tensor only once its dimensions are chosen."""

    def __str__(self) -> str:
        return f"{super().__str__()}; choose its dimensions with lx.from_table, or lexten convert --dims"


class CannotHold(ValueError):
    """A format would lose something of a tensor. The message is that thing, as in "a fill value of nan"."""
