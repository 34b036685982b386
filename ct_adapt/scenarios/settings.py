"""The table of nodes, and each node's settings. Nothing here needs ROS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ct_adapt.adaptation.settings import LawSettings, LearnerSettings
from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError
from ct_adapt.estimation.settings import EstimatorSettings
from ct_adapt.plants.base import Plant
from ct_adapt.plants.faults import FaultSettings
from ct_adapt.plants.gazebo import Gazebo
from ct_adapt.plants.gazebo_arm import GazeboArm, GazeboArmSettings
from ct_adapt.plants.gazebo_base import GazeboBase, GazeboBaseSettings
from ct_adapt.plants.gazebo_world import GazeboSettings
from ct_adapt.plants.lti import Lti, LtiSettings
from ct_adapt.plants.van_der_pol import VanDerPol, VanDerPolSettings
from ct_adapt.robot import RateSettings, RobotSettings
from ct_adapt.settings import Settings, declarations, setting

# Declared by rclpy itself, or prefixes of such.
ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")
COMMAND_TYPES = (
    "float64_array", "float64", "twist", "twist_stamped", "joint_trajectory", "joint_state"
)  # fmt: skip

# system: (its settings, the plant)
PLANTS: dict[str, tuple[type, Callable[[Any], Plant]]] = {
    "van_der_pol": (VanDerPolSettings, VanDerPol),
    "lti": (LtiSettings, Lti),
    "gazebo": (GazeboSettings, Gazebo),
    "gazebo_arm": (GazeboArmSettings, GazeboArm),
    "gazebo_base": (GazeboBaseSettings, GazeboBase),
}


@dataclass(frozen=True)
class NodeSettings(Settings):
    """The settings of every node."""

    autostart: bool = setting(True, "Activate as soon as the node is configured.")
    queue_size: int = setting(
        256, "Messages kept per topic; past it the oldest go.", minimum=1, maximum=100_000
    )


@dataclass(frozen=True)
class SourceSettings(NodeSettings):
    """The settings of a node that sets the pace."""

    wait_for: tuple[str, ...] = setting(
        (), "Nodes that must be ready before the first sample. A scenario fills this in."
    )
    duration: float = setting(0.0, "Exit after this long; 0 means never.", unit="s", minimum=0.0)


@dataclass(frozen=True)
class PlantNodeSettings(FaultSettings, SourceSettings):
    """The plant node's settings, besides those of its system."""

    system: str = setting("van_der_pol", "What to simulate.", choices=tuple(PLANTS))
    lock_step: bool = setting(
        False, "Publish /clock, and step when the nodes in `wait_for` have answered."
    )
    real_time_factor: float = setting(
        0.0, "Highest speed in lock-step; 0 means no limit.", minimum=0.0, live=True
    )
    answer_timeout: float = setting(
        5.0, "Wall time after which lock-step goes on without a node.", unit="s", above=0.0
    )


@dataclass(frozen=True)
class PlayerNodeSettings(SourceSettings):
    """The settings of the node that plays a bag for `ct-adapt run`."""

    bag: str = setting("", "The bag to play.")
    topics: tuple[str, ...] = setting((), "Topics to play, under the node's namespace.")
    relayed: tuple[str, ...] = setting(
        (), "Signals with another stamp, or a type that is not installed: played as JointStates."
    )
    time: tuple[str, ...] = setting((), "The fields that hold the relayed signals' stamps.")
    rate: float = setting(1.0, "Speed, as a multiple of the recorded one.", above=0.0)


@dataclass(frozen=True)
class EstimatorNodeSettings(EstimatorSettings, NodeSettings):
    """The estimator node's settings."""

    signals: tuple[str, ...] = setting((), "The signals to differentiate. Needed.")
    names: tuple[str, ...] = setting((), "Their names in the output; by default the same.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.names and len(set(self.names)) != len(self.signals):
            raise InputError(f"names must hold {len(self.signals)} different names, one per signal")


@dataclass(frozen=True)
class LearnerNodeSettings(LearnerSettings):
    """What the predictor node takes beside a controller with a model."""

    posterior: str = setting(
        "", "The controller's posterior. With it, the predictor learns that one's feed-forward."
    )
    sample_topic: str = setting("controller/sample", "Where that controller publishes its steps.")


@dataclass(frozen=True)
class ServoNodeSettings(RateSettings, RobotSettings):
    """What it takes beside the controller of servos or a base. They count with `control_rate`."""

    command_names: tuple[str, ...] = setting((), "The same as the controller's.")


@dataclass(frozen=True)
class PredictorNodeSettings(ServoNodeSettings, LearnerNodeSettings, LawSettings, NodeSettings):
    """The predictor node's settings."""

    model: str = setting("", "The model's file. Needed, unless `control_rate` is set.")
    inputs: tuple[str, ...] = setting((), "Signals for the model's inputs; by default its own.")
    targets: tuple[str, ...] = setting((), "Signals for the model's targets; by default its own.")
    derivatives: tuple[str, ...] = setting((), "The inputs' time derivatives, for `sta`.")
    label_delay: int = setting(
        0, "Hold each label back for this long.", unit="samples", minimum=0, maximum=4000
    )
    rate: float = setting(
        0.0, "How often to work off the queue; 0 means on arrival.", unit="Hz", minimum=0.0,
        maximum=10_000.0,
    )  # fmt: skip
    save_path: str = setting("", "Where `save` and shutdown write the adapted model.", live=True)
    resume: bool = setting(True, "Start from the model at `save_path`, if there is one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_control_rate(self)
        known = declarations(type(self))
        of_law = ["history"] if self.law == "sta" and self.posterior else declarations(LawSettings)
        for name in (*of_law, "inputs", "targets", "derivatives", "label_delay"):
            if self.serves_a_controller and getattr(self, name) != known[name].default:
                raise InputError(f"{name} has no effect on a predictor beside a controller")

    @property
    def serves_a_controller(self) -> bool:
        """Whether the predictor learns a feed-forward, and predicts no signals."""
        return bool(self.posterior or self.control_rate)


@dataclass(frozen=True)
class JointInputSettings(Settings):
    """What joints that have a `trajectory_topic` take besides."""

    trajectory_joints: tuple[str, ...] = setting(
        (), "The joints' names in messages, in the states' order; by default `command_names`."
    )
    target_topic: str = setting("", "A topic of streamed targets: JointState or Float64MultiArray.")
    path_tolerance: tuple[float, ...] = setting(
        (), "Position error at which a goal is aborted on the way. Unset, none.", above=0.0
    )
    goal_tolerance: tuple[float, ...] = setting(
        (),
        "Position error within which a goal is reached. Unset, a quarter of `error_limit`.",
        above=0.0,
    )
    goal_time: float = setting(
        1.0, "Time after its last waypoint in which a goal must be reached.", unit="s", minimum=0.0
    )


@dataclass(frozen=True)
class ControllerNodeSettings(JointInputSettings, ControlSettings, NodeSettings):
    """The controller node's settings."""

    autostart: bool = setting(False, "Activate at once. Only simulated scenarios set this.")
    posterior: str = setting("", "The posterior's file. Needed, unless `control_rate` is set.")
    model: str = setting("", "An inverse model's file, for an adaptive feed-forward.")
    adaptation_topic: str = setting("predictor/adaptation", "Where the predictor publishes.")
    lock_step: bool = setting(
        False, "The robot stops with the simulated clock. Only simulated scenarios set this."
    )
    command_type: str = setting(
        "float64_array",
        "The message that carries commands.",
        choices=COMMAND_TYPES,
    )
    command_topics: tuple[str, ...] = setting(
        ("command",), "The topic for commands; with `float64`, one per command."
    )
    command_names: tuple[str, ...] = setting(
        (), "The commands' joints, or for a twist their fields, such as `angular/z`."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_control_rate(self)
        for name in ("target_topic", "path_tolerance", "goal_tolerance"):
            if getattr(self, name) and not self.trajectory_topic:
                raise InputError(f"{name} needs a trajectory_topic")
        if self.target_topic and self.target_topic == self.trajectory_topic:
            raise InputError("target_topic and trajectory_topic must differ")


def _check_control_rate(settings: ControllerNodeSettings | PredictorNodeSettings) -> None:
    if settings.control_rate and (settings.posterior or settings.model):
        raise InputError("control_rate is for servos and bases that have no posterior or model")
    if settings.control_rate and not settings.command_names:
        raise InputError("control_rate needs command_names, for the controller and the predictor")


NODES: dict[str, type[NodeSettings]] = {
    "plant": PlantNodeSettings,
    "estimator": EstimatorNodeSettings,
    "predictor": PredictorNodeSettings,
    "controller": ControllerNodeSettings,
    "player": PlayerNodeSettings,
}


def settings_class(kind: str, values: Mapping[str, Any]) -> type[NodeSettings]:
    """Return the class of a node's settings; a plant's depends on its `system`."""
    if kind != "plant":
        return NODES[kind]
    declaration = declarations(PlantNodeSettings)["system"]
    system_settings, _ = PLANTS[declaration.read(values.get("system", declaration.default))]
    combined = type("PlantNodeSettings", (system_settings, PlantNodeSettings), {})
    return dataclass(frozen=True)(combined)


def node_settings(kind: str, values: Mapping[str, Any]) -> Any:
    """Return the validated settings of a node of this kind."""
    return settings_class(kind, values).from_mapping(values)


def make_plant(settings: PlantNodeSettings) -> Plant:
    """Build the system that the settings name."""
    _, plant = PLANTS[settings.system]
    return plant(settings)
