"""A scenario's `trial` section, and the worlds that it describes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.network.model import Network
from ct_adapt.plants.faults import FaultSettings
from ct_adapt.plants.gazebo_arm import GazeboArmSettings
from ct_adapt.robot import EffortJoints, Robot, RobotSettings
from ct_adapt.scenarios import paths
from ct_adapt.scenarios.file import Scenario
from ct_adapt.scenarios.wiring import chosen_signals, needed_file
from ct_adapt.settings import Settings, declarations, one_or_each, setting
from ct_adapt.sls.posterior import Posterior

MODEL, POSTERIOR, PAPER_POSTERIOR = "model.npz", "posterior.npz", "paper_posterior.npz"
MAX_SAMPLES = 500_000  # in one run
FEWEST_SAMPLES = 100


@dataclass(frozen=True)
class TrialSettings(Settings):
    """The entries of `trial`, but for `nominal`, `randomised` and `change`."""

    out: str = setting("", "The default of `--out`, from the scenario's folder.")
    seed: int = setting(
        0, "Seed of the data, the training and the tuning.", minimum=0, maximum=2**31
    )
    duration: float = setting(40.0, "Of each scored run.", unit="s", above=0.0)
    settling: float = setting(10.0, "Start of each run that is not scored.", unit="s", minimum=0.0)
    tuning_duration: float = setting(
        14.0, "Of each run that tunes a peer. Its second half is scored.", unit="s", above=0.0
    )
    promise_duration: float = setting(
        90.0, "Of the recording for the promise, after settling.", unit="s", above=0.0
    )
    training_runs: int = setting(24, "Runs with randomised settings.", minimum=1, maximum=1000)
    training_duration: float = setting(
        10.0, "Of each of those, and of each run that is certified on.", unit="s", above=0.0
    )
    training_iterations: int = setting(3000, "Of L-BFGS.", minimum=1, maximum=10**6)
    bandwidth: float | None = setting(
        None,
        "Natural frequency of the feedback: 10, or with a URDF what the delay and noise allow.",
        unit="rad/s",
        above=0.0,
    )
    horizon: int = setting(10, "Of a certified episode.", unit="samples", minimum=1, maximum=50)
    rho: float = setting(
        0.025, "Wasserstein-1 radius of the shifts to certify.", minimum=0.0, maximum=1e6
    )
    fit_feedback: bool = setting(
        False, "Certify with the method `structured`, in place of the default."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.duration <= self.settling:
            raise InputError(f"duration must be longer than settling ({self.settling:g} s)")


class Setup:
    """All that a trial takes from a scenario.

    real, nominal: the plant's settings as written, and with the trial's `nominal` entries.
    randomised: for some of the plant's settings, the range that training draws them from.
    change: what happens to the plant in the middle of the last experiment.
    """

    def __init__(self, scenario: Scenario, seed: int = 0) -> None:
        """`seed` is added to each of the scenario's seeds."""
        if not 0 <= seed <= 2**30:
            raise InputError(f"the seed must be 0 to {2**30}, not {seed}")
        try:
            self._read(scenario, dict(scenario.trial), seed)
        except InputError as error:
            raise InputError(f"scenario {scenario.path}: {error}") from None

    def check_joints(self, joints: int) -> None:
        """Refuse a controller's section that does not fit a plant with this many commands."""
        controller = self.controller
        if self.takes_efforts and len(controller.states) != 2 * joints:
            raise InputError(
                f"a trial needs {2 * joints} states, a position and a velocity for each of the "
                f"plant's commands, not {len(controller.states)}"
            )
        self.robot(joints)
        for name in ("sine_amplitude", "correction_limit"):
            one_or_each(name, getattr(controller, name) or (0.0,), joints)

    @property
    def takes_efforts(self) -> bool:
        """Whether the robot needs a model and a posterior, which servos and bases do not."""
        return self.controller.robot_type not in ("position_joints", "velocity_joints", "base")

    @property
    def has_urdf(self) -> bool:
        """Whether the plant is an arm whose rigid-body model is known."""
        return isinstance(self.real, GazeboArmSettings)

    def output_folder(self, given: Path | None) -> Path:
        """Return the folder that was given, or else the scenario's, or else the default."""
        if self.settings.out and not given:
            return paths.resolve(self.settings.out, self.path.parent)
        return given or Path("out", f"{self.name}_trial")

    def robot(self, joints: int) -> Robot:
        """Return the robot that the controller's section declares; by default, effort joints."""
        declared = self.controller.subset(RobotSettings)
        declared["robot_type"] = declared["robot_type"] or EffortJoints.robot_type
        return Robot.from_mapping(declared, len(self.controller.states), joints)

    def stored(self) -> tuple[Network, Posterior]:
        """Return the model and the posterior that the controller names, or else those in `out`."""
        files = self.controller.model, self.controller.posterior
        if self.settings.out and not any(files):
            files = str(self.output_folder(None) / MODEL), str(self.output_folder(None) / POSTERIOR)
        network = Network.load(needed_file("model", files[0]))
        posterior = Posterior.load(needed_file("posterior", files[1]))
        problem = posterior.problem
        chosen_signals("states", self.controller.states, problem.states, problem.state_size)
        if not math.isclose(problem.dt, self.real.dt):
            raise InputError(f"the posterior's dt is {problem.dt:g} s, not {self.real.dt:g} s")
        return network, posterior

    def _read(self, scenario: Scenario, entries: dict[str, Any], seed: int) -> None:
        if not (scenario.trial and scenario.of_kind("plant") and scenario.of_kind("controller")):
            raise InputError("a trial needs a plant, a controller and a trial section, as in `arm`")
        self.path = path = scenario.path
        self.name = path.parent.name if path.stem == "trial" else path.stem  # as `init` names it
        plant, controller = (scenario.of_kind(kind)[0].settings for kind in ("plant", "controller"))
        self.real = replace(plant, seed=plant.seed + seed)
        self.controller = replace(controller, sine_seed=controller.sine_seed + seed)
        learners = [node.settings for node in scenario.of_kind("predictor")]
        self.learner = LearnerSettings(**learners[0].subset(LearnerSettings) if learners else {})
        for name in ("states", "command_min", "command_max", "sine_amplitude"):
            if not getattr(self.controller, name):
                raise InputError(f"a trial needs the controller's {name}")
        if not all(self.controller.sine_amplitude):
            raise InputError("a trial needs every joint to move, so no sine_amplitude may be 0")
        if self.controller.decimation != 1:
            raise InputError("a trial runs the controller at every sample, so decimation must be 1")

        groups = ("nominal", "randomised", "change")
        for name in entries.keys() - {*groups, *declarations(TrialSettings)}:
            raise unknown_name("trial setting", name, [*groups, *declarations(TrialSettings)])
        nominal, ranges, self.change = (self._group(g, entries.pop(g, None)) for g in groups)
        self.settings = TrialSettings(**entries)
        self.settings = replace(self.settings, seed=self.settings.seed + seed)
        self.nominal = replace(self.real, **nominal)
        self.changed(self.real)
        self.randomised = {name: self._range(name, ends) for name, ends in ranges.items()}
        if self.randomised and (self.has_urdf or not self.takes_efforts):
            raise InputError("randomised has no effect, since this robot needs no training")
        self._check_lengths()

    def changed(self, world: Any) -> Any:
        """Return a world's settings after the change."""
        return replace(world, **self.change)

    @property
    def change_time(self) -> float:
        """When the change is made, in seconds: half-way through the run."""
        return round(self.settings.duration / self.real.dt) // 2 * self.real.dt

    @property
    def before_change(self) -> Any:
        """The nominal robot, which `frozen` fits, behind the real world's noise and delays."""
        return replace(self.nominal, **self.real.subset(FaultSettings))

    def _group(self, group: str, values: Any) -> dict[str, Any]:
        if not isinstance(values, Mapping | None):
            raise InputError(f"{group} must hold `name: value` lines of the plant's settings")
        known = [name for name, entry in declarations(type(self.real)).items() if entry.live]
        for name in values or {}:
            if name not in known:
                raise unknown_name(f"plant setting in {group}", name, known)
        return dict(values or {})

    def _range(self, name: str, ends: Any) -> tuple[Any, Any]:
        declaration = declarations(type(self.real))[name]
        if not (isinstance(ends, list) and len(ends) == 2 and declaration.kind is float):
            raise InputError(
                f"randomised {name} must be [lowest, highest] of a real-valued setting"
            )
        low, high = (getattr(replace(self.nominal, **{name: end}), name) for end in ends)
        return low, high

    def _check_lengths(self) -> None:
        settings, dt = self.settings, self.real.dt
        for name, unused in (
            ("duration", settings.settling),
            ("promise_duration", 0.0),
            ("tuning_duration", 0.0),
            ("training_duration", 0.0),
        ):
            seconds = getattr(settings, name)
            if not unused + FEWEST_SAMPLES * dt <= seconds + 1e-9 <= MAX_SAMPLES * dt:
                least, most = unused + FEWEST_SAMPLES * dt, MAX_SAMPLES * dt
                raise InputError(f"{name} must be {least:g} to {most:g} s, not {seconds:g}")
        if settings.training_runs * settings.training_duration > MAX_SAMPLES * dt:
            raise InputError(f"the training runs are over the limit of {MAX_SAMPLES:,} samples")
        if (settings.bandwidth or 0) * dt > 1:
            raise InputError(f"bandwidth must be at most 1/dt, which is {1 / dt:g} rad/s")


def delay_of(world: FaultSettings) -> int:
    """Return the samples from a command to its measured effect."""
    return world.actuator_delay + world.sensor_delay
