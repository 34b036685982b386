"""The controller node shows its promises, its verdict and each signal's exceedances."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from ct_adapt import certify
from rigs.certificates import chains as plants
from rigs.played import Robot


def test_a_load_beyond_the_promise_is_counted_and_called_broken(ros, tmp_path):
    problem, x = plants.reference(rho=0.0), np.zeros(2)
    rows = plants.gaussian(np.random.default_rng(0), problem, 400)
    certify(problem, rows, "steady").save(tmp_path / "p.npz")
    robot = Robot(ros, posterior=str(tmp_path / "p.npz"), autostart=True)
    certificates = ros.listen("controller/certificate", DiagnosticStatus, latched=True)
    arrays = ros.listen("/diagnostics", DiagnosticArray)
    for w in np.random.default_rng(1).normal([0, 0.4], 0.02, (101, 2)):
        x = problem.A @ x + problem.B @ [robot.step(x)] + w

    def shown():
        values = [{v.key: v.value for v in each.values} for a in arrays for each in a.status]
        return [each for each in values if each.get("verdict") == "broken"]

    ros.wait(lambda: certificates and shown())
    assert certificates[0].message.startswith("With 95% confidence, x0 stays within")
    last = shown()[-1]
    assert int(last["exceedances of u0"]) > 0.9 * int(last["counted samples"]) > 0
