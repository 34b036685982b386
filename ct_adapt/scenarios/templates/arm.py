"""The files for an arm."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.robot.settings import NO_LIMIT
from ct_adapt.robot.urdf import Arm
from ct_adapt.scenarios.templates import workout
from ct_adapt.scenarios.templates.common import (
    DELAY,
    ROBOT_HEADER,
    TRIAL_HEADER,
    learning_as_it_goes,
    simulated,
)
from ct_adapt.scenarios.templates.text import Files, Noted, parameters_file, rounded
from ct_adapt.settings import one_or_each

URDF = "cleaned.urdf"

_HOBBY_MASS = 3.0  # kg; a lighter arm's servos have coarse encoders
_ARMATURE_ERROR = 1.3


@dataclass(frozen=True)
class Drives:
    """What a URDF does not say.

    command: effort, position or velocity. rate: of the joint states, in Hz.
    armature: in kg·m², one value or one each; empty for a guess.
    """

    command: str
    rate: float
    gravity_compensated: bool = False
    publishes_velocity: bool = True
    armature: tuple[float, ...] = ()


def arm_files(arm: Arm, drives: Drives) -> Files:
    """Return the robot file, the trial, and the URDF that the trial reads."""
    takes_efforts = drives.command == "effort"
    if drives.gravity_compensated and not takes_efforts:
        raise InputError("--gravity-compensated is for --command effort: a servo's sag is learned")
    if takes_efforts and not arm.has_masses:
        raise InputError(
            "the URDF gives no masses, and efforts made from a guess would drop or throw the arm: "
            "give its links an <inertial>"
        )
    armature = workout.usual_armature(arm)
    if drives.armature:
        armature = np.array(one_or_each("--armature", drives.armature, len(arm.names)))
    motion = workout.workout_for(arm, armature)

    assumed = [*arm.assumed, f"/joint_states comes at {drives.rate:g} Hz (--rate)."]
    if takes_efforts:
        assumed += _assumed_of_efforts(drives, armature)
    for i in np.flatnonzero(motion.strain > 1):
        assumed.append(
            f"Joint {arm.names[i]!r} may need {motion.strain[i]:.1f} times its effort limit in "
            "the trial, which would then fail: check that limit and the masses."
        )
    texts = {
        "robot.yaml": parameters_file(ROBOT_HEADER, _robot(arm, drives)),
        "trial.yaml": parameters_file(TRIAL_HEADER, _trial(arm, drives, armature, motion)),
        URDF: arm.text,
    }
    return Files(texts, assumed)


def _assumed_of_efforts(drives: Drives, armature: Array) -> list[str]:
    assumed = [
        "The drives carry the arm's weight themselves, so commands leave it out."
        if drives.gravity_compensated
        else "Commands carry the arm's weight. If the drives do that themselves, as a Franka's "
        "do, the arm would fly up: give --gravity-compensated.",
        "/joint_states holds velocities (--no-velocity)."
        if drives.publishes_velocity
        else "Velocities are derived from the positions.",
    ]
    if not drives.armature:
        listed = ", ".join(f"{value:g}" for value in armature)
        assumed.append(f"The rotors' inertias start from {listed} kg·m² (--armature).")
    return assumed


def _declared(arm: Arm, command: str) -> dict[str, Any]:
    """Return the robot's settings."""
    lower, upper = np.clip([arm.lower, arm.upper], -NO_LIMIT, NO_LIMIT)
    speed_units = [f"{unit}/s" for unit in arm.position_units]
    lowest, highest, units = {
        "effort": (-arm.effort, arm.effort, [*speed_units, *arm.effort_units]),
        "position": (lower, upper, arm.position_units),
        "velocity": (-arm.speed, arm.speed, speed_units),
    }[command]
    return {
        "robot_type": f"{command}_joints",
        "command_names": arm.names,
        "command_min": lowest,
        "command_max": highest,
        "position_min": lower,
        "position_max": upper,
        "speed_limit": arm.speed,
        "angles": np.flatnonzero(arm.is_continuous).tolist() or None,
        "units": [*arm.position_units, *units],
    }


def _states(topic: str, arm: Arm, with_velocities: bool) -> list[str]:
    fields = ("position", "velocity") if with_velocities else ("position",)
    return [f"{topic}/{name}/{field}" for field in fields for name in arm.names]


def _robot(arm: Arm, drives: Drives) -> dict[str, dict[str, Any]]:
    takes_efforts = drives.command == "effort"
    wiring = {
        "states": _states("/joint_states", arm, takes_efforts and drives.publishes_velocity),
        "trajectory_topic": Noted("joint_trajectory", "It follows trajectories from here."),
        "target_topic": Noted("joint_targets", "And streamed targets, from here."),
        "command_type": "float64_array",
        "command_topics": Noted(
            ["command"],
            f"Such as /forward_{drives.command}_controller/commands, whose joints must be those "
            "of command_names, in that order.",
        ),
    }
    declared = _declared(arm, drives.command)
    if not takes_efforts:
        return learning_as_it_goes(declared, drives.rate, wiring)
    return {
        "": {
            "model": Noted("model.npz", "`ct-adapt trial trial.yaml` writes these two."),
            "posterior": "posterior.npz",
        },
        "controller": declared | wiring,
        "predictor": {"save_path": Noted("learned.npz", "The next start goes on from this.")},
    }


def _trial(
    arm: Arm, drives: Drives, armature: Array, motion: workout.Workout
) -> dict[str, dict[str, Any]]:
    takes_efforts = drives.command == "effort"
    plant = {
        "system": "gazebo_arm",
        "urdf": URDF,
        "joints": arm.names,
        "command": drives.command,
        "gravity_compensated": drives.gravity_compensated or None,
        "dt": 1 / drives.rate,
        "lock_step": True,
        "real_time_factor": 1.0,
        "start": motion.pose,
        "mass_error": Noted(workout.MASS_ERROR, "How the arm differs from its URDF:"),
        "payload": motion.payload,
        "armature": rounded(_ARMATURE_ERROR * armature),
        "coulomb_friction": motion.dry_friction,
        "viscous_friction": motion.viscous_friction,
        "actuator_delay": DELAY,
    }
    declared = _declared(arm, drives.command)
    controller = {
        "states": _states("state", arm, takes_efforts),
        "reference": np.pad(motion.pose, (0, len(arm.names) if takes_efforts else 0)),
        "sine_amplitude": motion.amplitude,
        "sine_frequency": workout.FREQUENCY,
    }
    nominal = {"mass_error": 0.0, "payload": 0.0, "armature": armature}
    nominal |= {"coulomb_friction": 0.0, "viscous_friction": 0.0, "actuator_delay": 0}
    trial = {
        "out": ".",
        "nominal": Noted(nominal, "What is known beforehand."),
        "change": Noted({"payload": motion.payload}, "The last run picks this up half-way."),
    }
    if takes_efforts:
        plant |= {"position_noise": 1e-5, "velocity_noise": 1e-3}
        plant["derive_velocity"] = not drives.publishes_velocity or None
        return {
            "plant": plant,
            "controller": declared | controller,
            "predictor": {"max_delay": 8},
            "trial": trial,
        }
    bits = 12 if arm.mass < _HOBBY_MASS else 17
    plant |= {"servo_lag": 0.08, "servo_sag": 0.05}
    plant["position_resolution"] = rounded(2 * math.pi / 2**bits, 3)
    own = {"plant": plant, "controller": controller, "trial": trial}
    return simulated(declared, drives.rate) | own
