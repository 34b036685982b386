"""Settings, declared once: validation, node parameters and the docs' tables come from here.

A group of settings is a frozen dataclass that derives from `Settings`, with each field made by
`setting`. A field is a bool, int, float or str, or a tuple of one of those, and may allow None.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from functools import cache
from numbers import Real
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from ct_adapt.errors import InputError, unknown_name

S = TypeVar("S", bound="Settings")


def setting(
    default: Any,
    description: str,
    *,
    unit: str = "",
    minimum: float | None = None,
    above: float | None = None,
    maximum: float | None = None,
    choices: tuple[str, ...] = (),
    live: bool = False,
) -> Any:
    """Declare a field. `above` is an exclusive minimum; a `live` one may change while running."""
    limits = {"minimum": minimum, "above": above, "maximum": maximum, "choices": choices}
    return field(
        default=default, metadata={"description": description, "unit": unit, "live": live, **limits}
    )


@dataclass(frozen=True)
class Declaration:
    """All that is known of one setting. `kind` is the type of the value, or of a list's items."""

    name: str
    kind: type
    is_list: bool
    default: Any
    description: str
    unit: str
    live: bool
    minimum: float | None
    above: float | None
    maximum: float | None
    choices: tuple[str, ...]

    @property
    def allowed(self) -> str:
        """The valid range or choices, in words."""
        bounds = (("≥", self.minimum), (">", self.above), ("≤", self.maximum))
        ranges = [f"{sign} {bound:g}" for sign, bound in bounds if bound is not None]
        return ", ".join(self.choices) or " and ".join(ranges)

    def read(self, value: Any) -> Any:
        """Return `value` as it was meant: 50 or "1e-5" for a float, one item for a list."""
        if value is None and self.default is None:
            return None
        if not self.is_list:
            return self._read_item(value)
        if value is None or (isinstance(value, str) and value in ("", "[]")):  # [], through ROS
            return ()
        if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
            # `ros2 param set` sends a list of mixed types, such as [0,0.25], as text.
            value = [item.strip().strip("'\"") for item in value[1:-1].split(",")]
        is_single = isinstance(value, str | Mapping) or not hasattr(value, "__iter__")
        return tuple(self._read_item(item) for item in ([value] if is_single else value))

    def _read_item(self, value: Any) -> Any:
        if self.kind in (int, float):
            return self._read_number(value)
        if self.kind is bool:
            return read_bool(self.name, value)
        if not isinstance(value, str):
            raise InputError(f"{self.name} must be text (put it in quotes), not {value!r}")
        if not self.choices:
            return value
        for choice in self.choices:
            if choice.lower() == str(value).strip().lower():
                return choice
        raise unknown_name(self.name, value, self.choices)

    def _read_number(self, value: Any) -> float:
        is_numeric = isinstance(value, Real | str) and not isinstance(value, bool)
        try:
            number = float(value) if is_numeric else math.nan
        except (ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or (self.kind is int and not number.is_integer()):
            wanted = "a whole number" if self.kind is int else "a finite number"
            raise InputError(f"{self.name} must be {wanted}, not {value!r}")
        if (
            (self.minimum is not None and number < self.minimum)
            or (self.above is not None and number <= self.above)
            or (self.maximum is not None and number > self.maximum)
        ):
            raise InputError(f"{self.name} must be {self.allowed}, not {value!r}")
        return self.kind(number)


def declarations(group: type) -> dict[str, Declaration]:
    """Return the declarations of a settings class, by name."""
    return dict(_declarations(group))


@cache
def _declarations(group: type) -> dict[str, Declaration]:
    hints = get_type_hints(group)
    found = {}
    for entry in fields(group):
        hint = hints[entry.name]
        if type(None) in get_args(hint):
            hint = get_args(hint)[0]
        is_list = get_origin(hint) is tuple
        kind = get_args(hint)[0] if is_list else hint
        found[entry.name] = Declaration(entry.name, kind, is_list, entry.default, **entry.metadata)
    return found


@dataclass(frozen=True)
class Settings:
    """A validated group of settings. Subclasses check combinations in `__post_init__`."""

    def __post_init__(self) -> None:
        for name, declaration in declarations(type(self)).items():
            object.__setattr__(self, name, declaration.read(getattr(self, name)))

    @classmethod
    def from_mapping(cls: type[S], values: Mapping[str, Any]) -> S:
        """Build the group from users' values; an unknown name gets the nearest valid ones."""
        known = declarations(cls)
        for name in values:
            if name not in known:
                raise unknown_name("setting", name, known)
        return cls(**values)

    def subset(self, group: type) -> dict[str, Any]:
        """Return the values of the settings that `group`, one of this class's bases, declares."""
        return {name: getattr(self, name) for name in declarations(group)}


def read_bool(name: str, value: Any) -> bool:
    """Return a bool, which as in ROS may be written `y` or `n`."""
    if isinstance(value, str) and value.lower() in ("y", "n"):
        return value.lower() == "y"
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def resembles(name: str, known: Iterable[str]) -> bool:
    """Return True if `name` is one of the known names, or looks like a misspelling of one."""
    return bool(get_close_matches(name.lower(), [other.lower() for other in known], cutoff=0.8))


def one_or_each(name: str, values: tuple[float, ...], count: int) -> tuple[float, ...]:
    """Return `count` values, of a list setting that gives either one for all or one for each."""
    if len(values) not in (1, count):
        wanted = "1 value" if count == 1 else f"1 or {count} values"
        raise InputError(f"{name} must have {wanted}, not {len(values)}")
    return values * (count // len(values))
