"""Settings of the control loop. Those that describe the robot are in `robot/settings.py`."""

from dataclasses import dataclass

from ct_adapt.adaptation.settings import LAWS
from ct_adapt.errors import InputError
from ct_adapt.robot import RateSettings, RobotSettings
from ct_adapt.settings import Settings, setting


@dataclass(frozen=True)
class AlarmSettings(Settings):
    """The monitor's one setting."""

    alpha: float = setting(
        0.01, "The monitor's chance of ever raising a false alarm.", above=0.0, maximum=0.5
    )


@dataclass(frozen=True)
class PromiseFileSettings(Settings):
    """The promise that was made from the loop's own recording."""

    promise: str = setting(
        "", "The file of `ct-adapt promise`, which then gives the verdict. It need not exist yet."
    )


@dataclass(frozen=True)
class MotionSettings(Settings):
    """Which motion the robot follows. With none of them, it holds the robot's `reference`."""

    references: tuple[str, ...] = setting(
        (), 'A signal for each state to follow, or "" to keep its fixed `reference`.'
    )
    reference_timeout: float = setting(
        0.5, "Silence after which a velocity in `references` becomes zero.", unit="s", above=0.0
    )
    trajectory_topic: str = setting("", "A topic of JointTrajectory messages to follow.")
    sine_amplitude: tuple[float, ...] = setting(
        (), "Follow a sum of sines that goes this far from `reference`.", minimum=0.0
    )
    sine_frequency: float = setting(
        0.8, "Frequency of the fastest sine.", unit="Hz", minimum=1e-4, maximum=1e3
    )
    sine_seed: int = setting(0, "Seed of the frequencies and phases.", minimum=0, maximum=2**32)
    ease_speed: tuple[float, ...] = setting(
        (),
        "Rate at which a step in each state's reference is eased. Unset, found from the limits.",
        above=0.0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        motions = [n for n in ("references", "sine_amplitude", "trajectory_topic") if vars(self)[n]]
        if len(motions) > 1:
            raise InputError(f"{' and '.join(motions)} each give a motion to follow; keep one")


@dataclass(frozen=True)
class CorrectionSettings(Settings):
    """How far the controller trusts what the predictor has learned."""

    law: str = setting(
        "ensemble", "The predictor's `law`: with `sta`, give it to both nodes.", choices=LAWS
    )
    correction_limit: tuple[float, ...] = setting(
        (),
        "Largest learned correction to a command: one value, or one each. "
        "Unset, 1.5 times the largest command of the model's training; without a posterior, "
        "0.6 rad for a position, and 0.75 of the largest command for a speed.",
        minimum=0.0,
    )
    top_bandwidth: float = setting(
        50.0,
        "With a URDF, the limit on the faster feedback. Lower it for an elastic arm.",
        unit="rad/s",
        minimum=0.0,
    )
    prediction_timeout: float = setting(
        0.3,
        "Age at which what was learned counts as stale; at least three samples.",
        unit="s",
        above=0.0,
    )


@dataclass(frozen=True)
class InputSettings(Settings):
    """Where the states come from, and what happens when they stop."""

    states: tuple[str, ...] = setting((), "The state's signals; by default the problem's own.")
    decimation: int = setting(
        1, "States arrive this many times per certified dt.", minimum=1, maximum=1000
    )
    state_timeout: float | None = setting(
        None,
        "Silence after which the fallback goes out; by default 3 dt, and at least 0.1 s.",
        unit="s",
        above=0.0,
        maximum=60.0,
    )
    auto_resume: bool = setting(
        False, "Restart a motion that an outage interrupted. Only simulated scenarios set this."
    )


@dataclass(frozen=True)
class ControlSettings(
    CorrectionSettings,
    MotionSettings,
    InputSettings,
    AlarmSettings,
    PromiseFileSettings,
    RateSettings,
    RobotSettings,
):
    """All that a `ControlLoop` takes. The robot's settings replace those in the posterior."""
