"""The error raised for every mistake in a user's input."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_NAMES_LISTED = 12


class InputError(ValueError):
    """A file, setting or array is wrong. The message names the cause."""


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """Return the error for a misspelt name, with the nearest valid ones."""
    by_lower_case = {choice.lower(): choice for choice in valid}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=3)
    if nearest:
        hint = "did you mean " + " or ".join(repr(by_lower_case[n]) for n in nearest) + "?"
    else:
        choices = list(by_lower_case.values())
        hint = "choose from " + ", ".join(choices[:_MOST_NAMES_LISTED])
        hint += ", ..." if len(choices) > _MOST_NAMES_LISTED else ""
    return InputError(f"unknown {kind} {name!r}" + (f"; {hint}" if by_lower_case else ""))
