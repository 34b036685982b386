"""Settings of tracking: the controller's half, and the predictor's."""

from dataclasses import dataclass

from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.settings import Settings, setting


@dataclass(frozen=True)
class TrackingSettings(Settings):
    """How far the controller trusts what the predictor has learned."""

    correction_limit: tuple[float, ...] = setting(
        (),
        "Largest learned correction to a command: one value, or one each. "
        "Unset, 1.5 times the largest command of the model's training.",
        minimum=0.0,
    )
    prediction_timeout: float = setting(
        0.3,
        "Age at which what was learned counts as stale; at least three samples.",
        unit="s",
        above=0.0,
    )


@dataclass(frozen=True)
class SineSettings(Settings):
    """A test motion about the fixed `reference`: a seeded sum of five sines for each joint."""

    sine_amplitude: tuple[float, ...] = setting(
        (), "Furthest that a position goes: one value, or one each. Unset, none.", minimum=0.0
    )
    sine_frequency: float = setting(
        0.8, "Of the fastest sine.", unit="Hz", minimum=1e-4, maximum=1e3
    )
    sine_seed: int = setting(0, "Seed of the frequencies and phases.", minimum=0, maximum=2**32)


@dataclass(frozen=True)
class TrackerNodeSettings(SineSettings, TrackingSettings):
    """What tracking adds to the controller node's settings."""

    model: str = setting("", "An inverse model's file. With one, the controller tracks.")
    trajectory_topic: str = setting("", "A topic of JointTrajectory messages to follow.")
    trajectory_joints: tuple[str, ...] = setting(
        (), "The joints' names there, in the order of the states; by default `command_names`."
    )
    adaptation_topic: str = setting("predictor/adaptation", "Where the predictor publishes.")


@dataclass(frozen=True)
class LearnerNodeSettings(LearnerSettings):
    """What tracking adds to the predictor node's settings."""

    posterior: str = setting(
        "", "The controller's posterior. With it, the predictor learns that one's feed-forward."
    )
    sample_topic: str = setting("controller/sample", "Where that controller publishes its steps.")
