"""The trial's controllers for robots that close their own loop: servos, and bases."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.references.sines import Sines, sines_of
from ct_adapt.control.references.topics import TopicGoal
from ct_adapt.errors import InputError
from ct_adapt.robot.settings import NO_LIMIT
from ct_adapt.trial import servo_peers
from ct_adapt.trial.controllers import Adaptive, Controller
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.runs import OURS, Runner
from ct_adapt.trial.settings import Setup
from ct_adapt.trial.tuning import NO_GAINS, Gains, Knob, Peer

PLANNER_RATE = 20.0  # Hz, as Nav2's controller server has it

# Where the search starts. The lead is in s. A base's yaw has `yaw_scale` times the other's gains.
_FIRST_GAINS = {
    "position_joints": {"lead": 0.08, "proportional": 1.0, "integral": 8.0},
    "velocity_joints": {"lead": 0.08, "proportional": 4.0, "integral": 10.0},
    "base": {"lead": 0.02, "proportional": 1.0, "integral": 6.0, "yaw_scale": 2.0},
}
_WIDEST_SEARCH = 64.0  # times the first gains, either way


class ServoRunner(Runner):
    """Joints know their motion ahead, as of a trajectory. A base hears it as it comes."""

    baseline = "direct"
    useless_share = 0.5  # with no preview, a step can only be followed late

    def __init__(self, setup: Setup, rig: Rig) -> None:
        super().__init__(setup, rig)
        self._kind = setup.controller.robot_type
        wanted = "position" if self._kind == "position_joints" else "velocity"
        if rig.plant.command_kind != wanted:
            raise InputError(
                f"a robot_type of {self._kind} sends {wanted} commands, but the plant takes "
                f"{rig.plant.command_kind} commands"
            )
        rate = setup.controller.control_rate or 1 / setup.real.dt
        if not math.isclose(rate * setup.real.dt, 1.0, rel_tol=1e-6):
            raise InputError(f"control_rate must be the plant's 1/dt, {1 / setup.real.dt:g} Hz")
        self._settings = replace(setup.controller, control_rate=rate, auto_resume=True, promise="")

    def peers(self) -> dict[str, Peer]:
        """Return the plain commands, and what a specialist would add to them."""
        knobs = {
            name: Knob(first, lowest=first / _WIDEST_SEARCH, highest=first * _WIDEST_SEARCH)
            for name, first in _FIRST_GAINS[self._kind].items()
        }
        note = "its lead includes the delay" if self._kind == "base" else "told the delay"
        return {"direct": Peer(), "lead_pi": Peer(knobs, note=note)}

    def controller(
        self, name: str, world: Any, sine_seed: int, gains: Gains = NO_GAINS
    ) -> Controller:
        """Return `direct`, `lead_pi` or `adaptive`."""
        motion = settings = replace(self._settings, sine_seed=sine_seed)
        commands, is_base = self.rig.commands, self._kind == "base"
        if is_base:
            settings = replace(settings, sine_amplitude=(), references=commands)
        if name == OURS:
            controller: Controller = servo_peers.ours(settings, commands, self.setup.learner)
        else:
            # A large error is to be scored, and not to stop the run.
            settings = replace(settings, error_limit=settings.error_limit or (NO_LIMIT,))
            controller = servo_peers.peer(settings, commands, self._law(gains, world))
        if not is_base:
            return controller
        loop = controller.loop
        return _Planned(controller, sines_of(motion, loop.robot.reference, loop.problem), commands)

    def found(self, controller: Controller) -> dict[str, Any]:
        """Return what the learner found."""
        ours = controller.inner if isinstance(controller, _Planned) else controller
        assert isinstance(ours, Adaptive)
        return ours.student.learner.found()

    def _law(self, gains: Gains, world: Any) -> servo_peers.Gains:
        if not gains:
            return servo_peers.Gains()
        if self._kind != "base":
            delay = world.actuator_delay + world.sensor_delay
            return servo_peers.Gains(**gains, delay=delay)
        # With no preview, leading by the whole delay would cost too much roughness.
        scale: Any = np.where(np.array(self.rig.commands) == "angular", gains["yaw_scale"], 1.0)
        return servo_peers.Gains(
            gains["lead"], scale * gains["proportional"], scale * gains["integral"]
        )


class _Planned(Controller):
    """A base's controller, to which a planner sends the sines as twists."""

    def __init__(self, inner: Controller, sines: Sines, signals: tuple[str, ...]) -> None:
        super().__init__(inner.loop)
        self.inner, self._sines, self._signals, self._sent = inner, sines, signals, 0

    @property
    def delay(self) -> int:
        return self.inner.delay

    @property
    def pauses(self) -> int:
        return self.inner.pauses

    def step(self, t: float, state: Array) -> Array | None:
        if (due := math.floor(t * PLANNER_RATE + 1e-9) + 1) > self._sent:
            assert isinstance(self.loop.motion, TopicGoal)
            self.loop.motion.hear(self._signals, self._sines.at(t)[: len(state)].tolist())
            self._sent = due
        return self.inner.step(t, state)
