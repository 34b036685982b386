"""The files for a wheeled base."""

import numpy as np

from ct_adapt.scenarios.templates.common import (
    DELAY,
    ROBOT_HEADER,
    TRIAL_HEADER,
    learning_as_it_goes,
    simulated,
)
from ct_adapt.scenarios.templates.text import Files, Noted, parameters_file, rounded

LIMITS = (1.5, 3.0)  # m/s and rad/s

_TRIAL_SPEEDS = (0.8, 0.8)  # m/s and rad/s, at most
_TRIAL_SHARES = (0.5, 0.25)  # of the limits: on grass the base turns at a third of its command


def base_files(
    rate: float, limits: tuple[float, ...] = LIMITS, imu: str = "", is_stamped: bool = True
) -> Files:
    """Return the robot file and the trial. `imu` is the topic to take the yaw rate from."""
    top = np.array(limits, float)
    declared = {
        "robot_type": "base",
        "command_names": ["linear/x", "angular/z"],
        "command_min": Noted(-top, "What may be sent. Slip needs more than the planner asks for."),
        "command_max": top,
        "units": ["m/s", "rad/s"] * 2,
    }
    yaw_rate = f"{imu.rstrip('/')}/angular_velocity/z" if imu else "odom/twist/twist/angular/z"
    wiring = {
        "states": ["odom/twist/twist/linear/x", yaw_rate],
        "references": Noted(["cmd_vel/linear/x", "cmd_vel/angular/z"], "Twist or TwistStamped."),
        "command_type": "twist_stamped" if is_stamped else "twist",
        "command_topics": Noted(["command"], "Such as /diff_drive_controller/cmd_vel."),
    }
    trial = {
        **simulated(declared | {"command_names": ["linear", "angular"]}, rate),
        "plant": {
            "system": "gazebo_base",
            "dt": 1 / rate,
            "lock_step": True,
            "real_time_factor": 1.0,
            "ground": "grass",
            "ground_time": Noted(10.0, "It leaves the asphalt as the scoring starts."),
            "velocity_noise": 0.005,
            "actuator_delay": 2 * DELAY,
        },
        "controller": {
            "states": ["state/linear/velocity", "state/angular/velocity"],
            "sine_amplitude": rounded(np.minimum(top * _TRIAL_SHARES, _TRIAL_SPEEDS)),
            "sine_frequency": 0.4,
        },
        "trial": {
            "out": ".",
            "tuning_duration": Noted(20.0, "So that the peer too is scored on grass."),
            "nominal": {"ground": "asphalt"},
            "change": Noted({"ground": "grass"}, "The last run drives onto this half-way."),
        },
    }
    assumed = [
        f"It may be sent {top[0]:g} m/s and {top[1]:g} rad/s (--limits).",
        f"odom comes at {rate:g} Hz (--rate).",
        f"It takes a {'TwistStamped (--unstamped)' if is_stamped else 'Twist'}.",
        f"The yaw rate comes from {imu}, whose z axis points up."
        if imu
        else "The yaw rate comes from odom. Wheels do not see their slip: give --imu if you can.",
        "The trial's base is a skid-steer one of 21 kg, and not yours.",
    ]
    robot = learning_as_it_goes(declared, rate, wiring)
    texts = {
        "robot.yaml": parameters_file(ROBOT_HEADER, robot),
        "trial.yaml": parameters_file(TRIAL_HEADER, trial),
    }
    return Files(texts, assumed)
