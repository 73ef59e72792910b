"""Errors that users can act on. Each names the cause and the remedy."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class GenepanelError(Exception):
    """Bad data or an impossible request."""


class UsageError(GenepanelError):
    """Options that are invalid for any data."""


class GenepanelWarning(UserWarning):
    """A finding that may change a decision."""


def near_names(name: str, known: Iterable[str]) -> list[str]:
    folded = {other.casefold(): other for other in known}
    return [folded[match] for match in get_close_matches(name.casefold(), folded, n=3, cutoff=0.7)]


def listing(names: Sequence[object], most: int = 6) -> str:
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "X is unknown"."""
    choices = list(known)
    if near := near_names(name, choices):
        return f"Did you mean {' or '.join(near)}?"
    return f"Choose from: {listing(choices, 20)}." if choices else "It has none."
