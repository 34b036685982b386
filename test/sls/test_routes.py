"""From a recording to a running loop by the commands alone, on plants that are not ours."""

import re

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from ct_adapt import Posterior
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.scenarios.file import load_scenario
from rigs import bodies, output_plants, pages
from rigs.robots import KINDS, cart_pole_recording


def write_csv(table, header, dt):
    table = np.column_stack([dt * np.arange(len(table)), table])
    np.savetxt("r.csv", table, delimiter=",", header=f"t,{header}", comments="")


def write_cart_pole_bag(path, rows):
    store = get_typestore(Stores.ROS2_JAZZY)
    state, array = store.types["sensor_msgs/msg/JointState"], "std_msgs/msg/Float64MultiArray"
    header, time = store.types["std_msgs/msg/Header"], store.types["builtin_interfaces/msg/Time"]
    layout, none = store.types["std_msgs/msg/MultiArrayLayout"]([], 0), np.empty(0)
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        states = bag.add_connection("/joint_states", state.__msgtype__, typestore=store)
        commands = bag.add_connection("/cart_controller/commands", array, typestore=store)
        for k, row in enumerate(rows):
            ns = 10**18 + k * 20_000_000
            joints = state(
                header(time(*divmod(ns, 10**9)), ""), ["cart", "pole"], row[:2], none, none
            )
            bag.write(states, ns + 200_000, store.serialize_cdr(joints, state.__msgtype__))
            force = store.types[array](layout, row[2:])
            bag.write(commands, ns + 900_000, store.serialize_cdr(force, array))


def test_the_guide_takes_a_cart_pole_from_a_bag_to_a_loop_that_keeps_its_promises(tmp_path, rng):
    write_cart_pole_bag(tmp_path / "balancing", cart_pole_recording(12_000))
    printed = pages.run_commands("guides/linear_plant.md", tmp_path)
    assert "The limits are met" in printed
    settings = load_scenario(str(tmp_path / "robot.yaml")).of_kind("controller")[0].settings
    posterior = Posterior.load(tmp_path / "posterior.npz")
    loop, body, signals = ControlLoop(posterior, settings), bodies.CartPole(0.0, 0.002), []
    loop.check_ready()
    for k in range(3000):
        measured = rng.normal(body.state, KINDS["cart-pole"].noise)
        force = loop.step(0.02 * k, measured)
        body.advance(force + rng.normal(0.1, 0.3), 0.02)  # with the whole load
        signals.append([*measured, *force])
    quantiles = np.quantile(np.abs(signals), posterior.promise_share, axis=0)
    assert loop.objection is None and (quantiles < list(posterior.promises.values())).all()


def fly(step, mass, seconds, rng):
    """Return rows (height, climb, thrust) of a quadrotor's vertical axis, with drag and gusts."""
    height, climb, rows = 0.0, 0.0, []
    for k in range(round(seconds / 0.02)):
        thrust = step(0.02 * k, np.array([height, climb]))[0]
        rows.append([height, climb, thrust])
        acceleration = (thrust + rng.normal(0, 0.3) - 0.3 * climb * abs(climb)) / mass - 9.81
        height += 0.02 * (climb + 0.01 * acceleration) + rng.normal(0, 1e-5)
        climb += 0.02 * acceleration
    return np.array(rows)


def test_a_quadrotor_with_more_mass_is_caught_sagging_or_else_holds_its_height(command, rng):
    recorded = fly(lambda _, x: [9.81 - x @ [8, 5] + rng.normal(0, 0.5)], 1.0, 300, rng)
    write_csv(recorded, "height,climb,thrust", 0.02)
    command("identify r.csv --states height,climb --commands thrust --out p.yaml")
    printed = command("certify p.yaml r.csv --out default.npz")
    advice = re.search(r"--load-time \S+", printed)[0]
    command(f"certify p.yaml r.csv {advice} --load 3 --out cancelling.npz")

    def heavier(path):
        settings = ControlSettings(command_min=(0,), command_max=(30,), error_limit=(10, 10))
        loop, objections = ControlLoop(Posterior.load(path), settings), []
        rows = fly(
            lambda t, x: (objections.append(loop.objection), loop.step(t, x))[1], 1.3, 30, rng
        )
        return rows[-500:], objections

    rows, objections = heavier("default.npz")
    spectrum = np.abs(np.fft.rfft(rows[:, 2] - rows[:, 2].mean()))
    assert rows[:, 0].mean() < -0.02 and spectrum[500 // 20] < spectrum[:20].max()  # no sawtooth
    assert all(objections[50:]) and "promise broken" in objections[-1]
    rows, objections = heavier("cancelling.npz")
    assert abs(rows[:, 0].mean()) < 0.003 and not any(objections)


@pytest.mark.parametrize("kind", ["states", "outputs"])
def test_a_change_of_units_changes_all_that_the_commands_give_by_its_factor_alone(command, kind):
    plant = output_plants.PLANTS["joint"]
    if kind == "states":
        plant = plant._replace(C=np.eye(2), sensor_noise=np.array([1e-5, 1e-4]))
    rows, found = output_plants.record(plant, np.random.default_rng(0), 5000), []
    names = ["q", "v"][: len(plant.C)]
    for scale in (np.ones(len(names) + 1), np.array([*[57.3, 9.55][: len(names)], 1e-3])):
        write_csv(rows * scale, ",".join([*names, "u"]), plant.dt)
        signals = f"--{kind} {','.join(names)} --commands u"
        fit = command(f"identify r.csv {signals} --out p.yaml --force")
        found.append([float(each) for each in re.findall(r"\d+", fit)])
        limits = f"--limits q={0.01 * scale[0]},u={0.6 * scale[-1]} --load {0.06 * scale[-1]}"
        for options in ("", f"{limits} --load-time 0.5") if kind == "states" else (limits,):
            command(f"certify p.yaml r.csv {options} --out p.npz")
            posterior = Posterior.load("p.npz")
            controller, monitor = posterior.controller(), posterior.monitor()
            for y in rows[:1000, :-1] * scale[:-1]:
                u = controller.step(y)
                monitor.step(controller.state, u)
            found[-1] += [*(list(posterior.promises.values()) / scale), posterior.promise_share]
            found[-1] += [posterior.bound, posterior.running_bound, posterior.delay_margin]
            status = monitor.status
            found[-1] += [u[0] / scale[-1], status.mean_cost, *status.exceedances, status.certified]
    assert found[1] == pytest.approx(found[0], rel=0.01)
