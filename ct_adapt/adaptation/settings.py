"""Settings of a predictor's update law."""

from dataclasses import dataclass

from ct_adapt.errors import InputError
from ct_adapt.settings import Settings, setting

MAX_DELAY = 200  # samples
LAWS = ("ensemble", "sta", "frozen")
MAX_HISTORY = 65536
MAX_HISTORY_BYTES = 2**30


@dataclass(frozen=True)
class LawSettings(Settings):
    """Which law adapts the network. Only `sta` has gains."""

    law: str = setting("ensemble", "The update law", choices=LAWS)
    k1: float | None = setting(
        None,
        "sta: gain on the root of the error; found from the data if not given",
        unit="√(target unit)/s",
        above=0.0,
        maximum=1e15,
    )
    k2: float | None = setting(
        None,
        "sta: integral gain; found from the data if not given",
        unit="(target unit)/s²",
        above=0.0,
        maximum=1e15,
    )
    step: str = setting(
        "implicit",
        "sta: the Euler step; explicit is the paper's, and chatters",
        choices=("implicit", "explicit"),
    )
    history: int = setting(
        5000,
        "How many of the latest inputs wait for their labels",
        unit="samples",
        minimum=2,
        maximum=MAX_HISTORY,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("k1", "k2", "step"):
            if self.law != "sta" and getattr(self, name) != getattr(LawSettings, name):
                raise InputError(f"{name} is a setting of the law sta, not {self.law}")


@dataclass(frozen=True)
class LearnerSettings(Settings):
    """What the closed loop's learner searches."""

    max_delay: int = setting(
        8,
        "Longest delay from a command to its measured effect that is tried.",
        unit="samples",
        minimum=0,
        maximum=MAX_DELAY,
    )
