"""The part of `ct-adapt train` that `--urdf` adds."""

import argparse
from typing import TYPE_CHECKING

from ct_adapt.cli.options import print_notes, print_table

if TYPE_CHECKING:
    from ct_adapt.network.physics.fitting import Findings
    from ct_adapt.network.training import TrainingResult
    from ct_adapt.robot.urdf import Arm

_POORLY_KNOWN = 0.5  # a gain's doubt, over the gain
_POOR_FIT = 0.5  # the physics' held-out error, over that of the mean


def read_arm(arguments: argparse.Namespace) -> "Arm":
    """Return the URDF's arm, and refuse signals that do not suit it before they are read."""
    from ct_adapt.network.physics.training import check_counts
    from ct_adapt.robot.dynamics import pinocchio
    from ct_adapt.robot.urdf import read_urdf

    arm = read_urdf(arguments.urdf, arguments.joints)
    check_counts(arm, len(arguments.inputs), len(arguments.targets))
    pinocchio()
    return arm


def print_findings(arm: "Arm", result: "TrainingResult", found: "Findings") -> None:
    """Say what the fit found of each joint, and of the mass at the tip."""
    if result.network.physics is None:
        print_notes(["a network alone did better than with this URDF, so the model has no physics"])
        return
    columns = found.gains, found.gain_doubts, found.dry_friction, found.viscous_friction
    print_table(
        "Each joint's target per N·m (or N), and its friction in the target's unit (per rad/s)",
        ["gain", "±", "dry friction", "viscous"],
        list(zip(arm.names, *columns, strict=True)),
    )
    print(
        f"Mass at the tip beyond the URDF: {found.extra_mass:.2f} ± {found.extra_mass_doubt:.2f} kg"
    )
    errors = result.held_out["physics"], result.held_out["mean"]
    for joint, gain, doubt, error, error_of_mean in zip(
        arm.names, *columns[:2], *errors, strict=True
    ):
        if error > _POOR_FIT * error_of_mean:
            print_notes([f"physics explains little of {joint!r}: check the URDF and the order"])
        elif doubt > _POORLY_KNOWN * abs(gain):
            print_notes([f"{joint!r} bore too little to show its gain; adaptation makes up for it"])
