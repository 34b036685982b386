"""A cart-pole with two encoders, from a recording to a balancing node, with no matrix typed."""

import numpy as np
import pytest
from std_msgs.msg import String

from ct_adapt.cli import main
from rigs import bodies
from rigs.played import Robot
from rigs.robots import KINDS, cart_pole_recording


class CartPole(Robot):
    settings, dt, lead = {"command_min": [-20.0], "command_max": [20.0]}, 0.02, 0.0

    def message(self, x):
        return self.ros.joints(self.t, ["cart", "pole"], position=x)


@pytest.mark.slow
def test_a_recording_becomes_a_certified_node_that_balances(ros, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, signals = cart_pole_recording(12_000), "state/cart/position,state/pole/position"
    table = np.column_stack([0.02 * np.arange(len(rows)), rows])
    np.savetxt("r.csv", table, "%.7g", ",", header=f"t,{signals},force", comments="")
    assert not main(f"identify r.csv --outputs {signals} --commands force --out p.yaml".split())
    assert not main(["certify", "p.yaml", "r.csv", "--out", "p.npz"])

    robot = CartPole(ros, posterior=str(tmp_path / "p.npz"), safe_command=[0.0], autostart=True)
    verdicts = ros.listen("controller/monitor", String)
    body, random, states = bodies.CartPole(0.0, 0.002), np.random.default_rng(1), []
    for _ in range(400):
        force = robot.step(random.normal(body.state, KINDS["cart-pole"].noise))
        body.advance(np.array([force + random.normal(0, 0.3)]), robot.dt)
        states.append(body.state)
    assert (np.abs(states).max(axis=0) < [0.06, 0.03]).all()
    assert verdicts[-1].data == "certified"
