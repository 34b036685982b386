"""Settings of the control loop."""

from dataclasses import dataclass

from ct_adapt.settings import Settings, setting


@dataclass(frozen=True)
class ControlSettings(Settings):
    """Each list holds one value for all, or one for each state or command."""

    reference: tuple[float, ...] = setting((0.0,), "The state to hold.", live=True)
    command_offset: tuple[float, ...] = setting(
        (0.0,), "The command at the point about which A and B were linearised."
    )
    command_min: tuple[float, ...] = setting((), "Lowest command. Needed for activation.")
    command_max: tuple[float, ...] = setting((), "Highest command. Needed for activation.")
    safe_command: tuple[float, ...] = setting(
        (), "Sent whenever the controller gives up or stops. Needed for activation."
    )
    error_limit: tuple[float, ...] = setting(
        (), "Stop as soon as a state is this far from its reference.", above=0.0
    )
    angles: tuple[int, ...] = setting(
        (),
        "Indices of the states that are angles, whose error goes the short way round. "
        "A state that is seen to wrap joins them.",
        minimum=0,
    )
    decimation: int = setting(
        1, "States arrive this many times per certified dt.", minimum=1, maximum=1000
    )
    alpha: float = setting(
        0.01, "The monitor's chance of ever raising a false alarm.", above=0.0, maximum=0.5
    )
