"""What the files of arms and bases share."""

from typing import Any

from ct_adapt.scenarios.templates.text import Noted

DELAY = 2  # samples, of a trial's motors

ROBOT_HEADER = """\
Your robot. Paths are relative to this file. Read docs/safety.md before it moves.
  ros2 launch ct_adapt robot.launch.py config:=robot.yaml
  ros2 lifecycle set /controller activate    # until then it sends nothing"""

TRIAL_HEADER = """\
Your robot in Gazebo, where it differs from what the controller knows.
  ct-adapt trial trial.yaml"""


def learning_as_it_goes(
    declared: dict[str, Any], rate: float, wiring: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """Return the sections for a robot that closes its own loop, and so needs no model."""
    promise = Noted("promise.npz", "Once you have made it from a recording: docs/promises.md.")
    return {
        "": declared | {"control_rate": Noted(float(rate), "Of the states, in Hz.")},
        "controller": wiring | {"promise": promise},
        "predictor": {"save_path": Noted("learned.npz", "The next start goes on from this.")},
    }


def simulated(declared: dict[str, Any], rate: float) -> dict[str, dict[str, Any]]:
    """Return the sections by which such a robot's trial also runs as nodes. It saves nothing."""
    return {"": declared | {"control_rate": float(rate)}, "predictor": {"autostart": True}}
