"""What a problem asks to be promised: its `promise` entry."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ct_adapt.errors import InputError
from ct_adapt.settings import Settings, declarations, setting
from ct_adapt.sls.values import LARGEST_ENTRY, known_keys


@dataclass(frozen=True)
class PromiseSettings(Settings):
    """The share of samples, the shift to cover, and what to design for."""

    share: float = setting(
        0.99, "Share of samples in which a promise is to hold.", minimum=0.5, maximum=0.9999
    )
    disturbance_scale: float = setting(
        1.0, "Cover disturbances this many times the recorded ones.", minimum=1, maximum=1000
    )
    load: tuple[float, ...] = setting(
        (),
        "Cover any added load up to this, in the commands' units. One for all, or one each.",
        minimum=0,
        maximum=LARGEST_ENTRY,
    )
    limits: tuple[str, ...] = setting(
        (), "NAME=LIMIT for each command and at least one state. They replace Q and R."
    )
    load_time: float | None = setting(
        None,
        "Cancel a steady load, with this time constant. Unset, a load leaves an error.",
        unit="s",
        above=0,
        maximum=1000,
    )

    def __post_init__(self) -> None:
        if isinstance(self.limits, Mapping):
            object.__setattr__(self, "limits", [f"{n}={v}" for n, v in self.limits.items()])
        super().__post_init__()
        self.limit_by_name()

    @classmethod
    def read(cls, value: Any) -> "PromiseSettings":
        """Return the settings that a problem's `promise` entry gives."""
        if isinstance(value, cls):
            return value
        return cls(**known_keys("promise", {} if value is None else value, declarations(cls)))

    def limit_by_name(self) -> dict[str, float]:
        """Return each limit, in its signal's unit."""
        found: dict[str, float] = {}
        for entry in self.limits:
            name, _, text = (part.strip() for part in entry.rpartition("="))
            try:
                limit = float(text)
            except ValueError:
                limit = 0.0
            if not name or not 1 / LARGEST_ENTRY <= limit <= LARGEST_ENTRY:
                raise InputError(f"limits takes NAME=LIMIT, with a positive limit, not {entry!r}")
            if name in found:
                raise InputError(f"limits names {name} twice")
            found[name] = limit
        return found
