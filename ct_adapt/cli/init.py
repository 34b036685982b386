"""`ct-adapt init`: a robot file and a trial, from a URDF or for a wheeled base."""

import argparse
import math
import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.errors import InputError
from ct_adapt.storage import atomic_path, refuse_overwrite

if TYPE_CHECKING:
    from ct_adapt.robot.urdf import Arm
    from ct_adapt.scenarios.templates.text import Files

RATES = (10.0, 1000.0)  # Hz

_ARM_OPTIONS = ("command", "joints", "gravity_compensated", "no_velocity", "armature")
_BASE_OPTIONS = ("imu", "limits", "unstamped")
# Made by a trial or a run, for the robot that the folder's files described then.
_PRODUCTS = ("model.npz", "posterior.npz", "learned.npz", "promise.npz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the verb's arguments."""
    parser.add_argument("urdf", nargs="?", type=Path, metavar="ROBOT.urdf", help="URDF or xacro")
    parser.add_argument("values", nargs="*", metavar="NAME:=VALUE", help="the xacro's arguments")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="where to write")
    parser.add_argument(
        "--rate", type=float, default=100.0, metavar="HZ", help="of the states (default: 100)"
    )
    parser.add_argument("--force", action="store_true", help="replace the files of an earlier init")

    arm = parser.add_argument_group("an arm").add_argument
    arm("--command", choices=("effort", "position", "velocity"), help="what its drives take")
    arm("--joints", metavar="A,B", help="those to command, in order (default: base to hand)")
    arm("--gravity-compensated", action="store_true", help="the drives carry the arm's weight")
    arm("--no-velocity", action="store_true", help="/joint_states holds positions alone")
    arm("--armature", metavar="J,J", help="the rotors' inertia in kg·m²: one value, or one each")

    base = parser.add_argument_group("a wheeled base").add_argument
    base("--base", action="store_true", help="in place of a URDF")
    base("--imu", metavar="TOPIC", help="take the yaw rate from this IMU, and not from odom")
    base("--limits", metavar="V,W", help="the most to send, in m/s and rad/s (default: 1.5,3)")
    base("--unstamped", action="store_true", help="send a Twist, and not a TwistStamped")


def run(arguments: argparse.Namespace) -> None:
    """Write the files, and say what was assumed and what to do next."""
    if not RATES[0] <= arguments.rate <= RATES[1]:
        raise InputError(f"--rate must be {RATES[0]:g} to {RATES[1]:g} Hz, not {arguments.rate:g}")
    if arguments.base == bool(arguments.urdf):
        raise InputError("give either a URDF and --command, or --base")
    for option in _ARM_OPTIONS if arguments.base else _BASE_OPTIONS:
        if getattr(arguments, option):
            robot = "an arm" if arguments.base else "--base"
            raise InputError(f"--{option.replace('_', '-')} is only for {robot}")
    table, files = _for_base(arguments) if arguments.base else _for_arm(arguments)
    _write(files.texts, arguments)

    robot, trial = (shlex.quote(str(arguments.out / f)) for f in ("robot.yaml", "trial.yaml"))
    print(*table, "Assumed:", sep="\n")
    for sentence in files.assumed:
        print(textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  "))
    print(f"\nWrote {', '.join(files.texts)} in {arguments.out}. Next:")
    launch = f"  ros2 launch ct_adapt robot.launch.py config:={robot}"
    if arguments.command == "effort":
        print(f"  ct-adapt trial {trial}    # makes the model and the certificate\n{launch}")
    else:
        print(f"{launch}\nOr try it in Gazebo first:\n  ct-adapt trial {trial}")


def _for_arm(arguments: argparse.Namespace) -> tuple[list[str], "Files"]:
    from ct_adapt.robot.urdf import read_urdf
    from ct_adapt.scenarios.templates.arm import Drives, arm_files

    if not arguments.command:
        raise InputError("say what the drives take: --command effort, position or velocity")
    for value in arguments.values:
        if ":=" not in value:
            raise InputError(f"{value!r} is not NAME:=VALUE, and only one URDF is read")
    joints = [] if arguments.joints is None else arguments.joints.split(",")
    values = dict(value.split(":=", 1) for value in arguments.values)
    arm = read_urdf(arguments.urdf, [name.strip() for name in joints], values)
    drives = Drives(
        arguments.command,
        arguments.rate,
        arguments.gravity_compensated,
        not arguments.no_velocity,
        _numbers("--armature", arguments.armature),
    )
    return _table(arm), arm_files(arm, drives)


def _for_base(arguments: argparse.Namespace) -> tuple[list[str], "Files"]:
    from ct_adapt.scenarios.templates.base import LIMITS, base_files

    limits = _numbers("--limits", arguments.limits) or LIMITS
    if len(limits) != 2 or not all(limits):
        raise InputError("--limits must be two speeds above zero, as in 1.5,3")
    return [], base_files(arguments.rate, limits, arguments.imu or "", not arguments.unstamped)


def _numbers(option: str, text: str | None) -> tuple[float, ...]:
    try:
        numbers = () if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        numbers = (math.nan,)
    if not all(0 <= number <= 1e3 for number in numbers):
        raise InputError(f"{option} must be numbers from 0 to 1000, with commas, not {text!r}")
    return numbers


def _table(arm: "Arm") -> list[str]:
    width = max(map(len, [*arm.names, "joint"])) + 2
    lines = [f"{'joint':<{width}}{'range':<24}{'speed':<14}effort"]
    for i, name in enumerate(arm.names):
        unit = arm.position_units[i]
        span = f"{arm.lower[i]:.3g} to {arm.upper[i]:.3g} {unit}"
        if arm.is_continuous[i]:
            span = "continuous"
        speed, effort = f"{arm.speed[i]:.3g} {unit}/s", f"{arm.effort[i]:g} {arm.effort_units[i]}"
        lines.append(f"{name:<{width}}{span:<24}{speed:<14}{effort}")
    return [*lines, ""]


def _write(texts: dict[str, str], arguments: argparse.Namespace) -> None:
    """Write all of the files, or none."""
    out = arguments.out
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is not a folder")
    new = {out / name: text.encode() for name, text in texts.items()}
    new = {path: text for path, text in new.items() if _content(path) != text}
    refuse_overwrite(new, filter(None, [arguments.urdf]))
    if new and (stale := [name for name in _PRODUCTS if (out / name).exists()]):
        raise InputError(
            f"{out} holds {', '.join(stale)}, made for other files than these would be: move "
            "that away, or give another --out"
        )
    if not arguments.force and (taken := [path.name for path in new if path.exists()]):
        raise InputError(f"{out} already holds another {', '.join(taken)}; --force replaces that")
    for path, text in new.items():
        with atomic_path(path) as scratch:
            scratch.write_bytes(text)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None
