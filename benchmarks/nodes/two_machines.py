"""The plant and the other nodes on two hosts, over a bad link.

    sudo .venv/bin/python -m benchmarks.nodes.two_machines

The hosts are network namespaces that reach only each other. It needs iproute2 and nftables.
"""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np

from ct_adapt import Network, certify
from rigs.certificates import chains
from rigs.ros import session

DT = 0.01
STATES = ["state/x0/position", "state/x1/position"]
# Without UDPv4, our own observer would reach the other host through shared memory.
ENVIRONMENT = {
    "ROS_DOMAIN_ID": "77",
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
    "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",
}


def run(command):
    subprocess.run(command.split(), check=True)


def on_two_hosts():
    """Make the hosts, and run this program again on the workstation."""
    robot, workstation = hosts = [f"ct_{name}_{os.getpid()}" for name in ("robot", "workstation")]
    try:
        for host in hosts:
            run(f"ip netns add {host}")
        run(f"ip -n {robot} link add eth0 type veth peer name eth0 netns {workstation}")
        for number, host in enumerate(hosts, 1):
            run(f"ip -n {host} address add 192.0.2.{number}/24 dev eth0")
            for device in ("lo", "eth0"):
                run(f"ip -n {host} link set {device} up")
            run(f"ip -n {host} route add 224.0.0.0/4 dev eth0")
            run(f"ip netns exec {host} nft add table inet link")
            hook = "{ type filter hook input priority 0 ; }"
            run(f"ip netns exec {host} nft add chain inet link lossy {hook}")
        again = [sys.executable, "-m", __spec__.name, *hosts]
        return subprocess.run(["ip", "netns", "exec", workstation, *again]).returncode
    finally:
        for host in hosts:
            subprocess.run(["ip", "netns", "delete", host])


def lose(hosts, percent):
    """Drop this share of the packets that cross the link, each way."""
    for number, host in enumerate(hosts):
        chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        run(f"ip netns exec {host} nft flush chain inet link lossy")
        if percent:
            source = f"ip saddr 192.0.2.{2 - number}"
            run(f"ip netns exec {host} nft add rule inet link lossy {source} {chance} drop")


class Loop:
    """The paper's example at 100 Hz, with an estimator and a predictor that watch it."""

    def __init__(self, ros, robot):
        self.ros, problem = ros, chains.reference(dt=DT)
        disturbances = chains.gaussian(np.random.default_rng(0), problem, 256)
        posterior, model = str(ros.folder / "posterior.npz"), str(ros.folder / "model.npz")
        certify(problem, disturbances).save(posterior)
        Network([[[1.0]]], [[0.0]], inputs=STATES[:1], targets=STATES[1:]).save(model)
        plant = {"A": problem.A.ravel().tolist(), "B": problem.B.ravel().tolist(), "dt": DT}
        limits = {"command_min": -5, "command_max": 5, "safe_command": 0}
        settings = {
            "plant": {"system": "lti", "disturbance_std": 0.02, "command_timeout": 0.2, **plant},
            "estimator": {"signals": STATES},
            "predictor": {"model": model},
            "controller": {"posterior": posterior, "states": STATES, **limits},
        }
        settings["plant"]["prefix"] = ("ip", "netns", "exec", robot)
        settings["controller"] |= {"command_type": "joint_state", "autostart": True}
        self._starts = {
            kind: partial(ros.start, kind, **values) for kind, values in settings.items()
        }
        self.processes = {kind: self._starts[kind]() for kind in reversed(settings)}
        self.errors = ros.listen("controller/error")
        self.outputs = [
            self.errors,
            ros.listen("estimator/estimate"),
            ros.listen("predictor/prediction"),
        ]

    def watch(self, seconds):
        """Return the share of samples that got a command, and the RMS of the first state."""
        self.errors.clear()
        self.ros.spin(seconds)
        return len(self.errors) * DT / seconds, np.sqrt(
            np.mean([m.position[0] ** 2 for m in self.errors])
        )

    def recover(self):
        """Return the seconds until all nodes work and the state has been small for 50 samples."""
        began = time.monotonic()
        for output in self.outputs:
            output.clear()
        self.ros.wait(lambda: all(len(output) > 50 for output in self.outputs), 60)
        self.ros.wait(lambda: max(abs(m.position[0]) for m in self.errors[-50:]) < 0.3, 60)
        return time.monotonic() - began

    def restart(self, kind):
        self.processes[kind].kill()
        self.processes[kind].wait()
        self.processes[kind] = self._starts[kind]()
        assert all(process.poll() is None for process in self.processes.values())


def main(*hosts):
    with session(ENVIRONMENT) as ros:
        loop = Loop(ros, hosts[0])
        loop.recover()
        for percent in (0, 5):
            lose(hosts, percent)
            before = int(ros.status("controller")[1]["gaps"])
            share, rms = loop.watch(30)
            gaps = int(ros.status("controller")[1]["gaps"]) - before
            print(
                f"{percent}% loss, 30 s: {share:.1%} of states answered, {gaps} gaps, RMS {rms:.3f}"
            )
        for seconds in (1, 5, 30):
            timeouts = int(ros.status("plant")[1]["command timeouts"])
            lose(hosts, 100)
            began = time.monotonic()
            message, _ = ros.status("controller", "stale input")
            ros.spin(began + seconds - time.monotonic())
            lose(hosts, 0)
            recovery = loop.recover()
            timeouts = int(ros.status("plant")[1]["command timeouts"]) - timeouts
            assert timeouts
            print(f"Cut for {seconds} s: the controller said {message!r};")
            print(f"  the plant timed out; the loop had settled {recovery:.1f} s after the repair")
        for kind in list(loop.processes):
            loop.restart(kind)
            print(f"Killed and restarted the {kind}: all had settled {loop.recover():.1f} s later")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else on_two_hosts())
