"""A real node reads members, own stamps and angles as a recording gives them."""

import sys

import numpy as np

from ct_adapt.signals.bags import open_bag


def test_a_node_follows_a_member_by_name_and_a_yaw(ros):
    from geometry_msgs.msg import Transform
    from sensor_msgs.msg import MultiDOFJointState

    ros.start("estimator", signals=["poses/base/transforms/rotation/yaw"])
    estimates, poses = ros.listen("estimator/estimate"), ros.publisher("poses", MultiDOFJointState)
    for k in range(100):
        frames = {"base": Transform(), "wheel": Transform()}
        frames["base"].rotation.z, frames["base"].rotation.w = np.sin(k / 400), np.cos(k / 400)
        names = sorted(frames, reverse=k % 2)
        header, transforms = ros.joints(1 + k / 100, []).header, [frames[name] for name in names]
        poses.publish(MultiDOFJointState(header=header, joint_names=names, transforms=transforms))
    ros.wait(lambda: len(estimates) == 100)
    np.testing.assert_allclose(estimates[-1].position, 0.495, atol=1e-3)
    np.testing.assert_allclose(estimates[-1].velocity, 0.5, atol=1e-3)


def test_the_player_gives_a_node_a_frame_on_its_own_stamps(ros, bags, tmp_path):
    entries = []
    for k in range(60):
        stamp, burst = 10**9 + k * 10**7, 10**18 + k // 5 * 5 * 10**7 + k % 5 * 10**4
        entries.append(("/tf", burst, bags.transforms(("odom", "base", stamp, 10 + k / 100))))
        entries.append(("/tf", burst + 1, bags.transforms(("base", "wheel", stamp, 0.25))))
    scenario = tmp_path / "tf.yaml"
    scenario.write_text("estimator:\n ros__parameters: {signals: /tf/base/translation/x}")
    out = tmp_path / "out"
    arguments = ["run", scenario, "--bag", bags.write(entries), "--out", out]
    process = ros.spawn(sys.executable, "-m", "ct_adapt", *arguments)
    assert process.wait(300) == 0, process.output
    estimates = [m for _, _, m in open_bag(out / "bag").messages(["/replay/estimator/estimate"])]
    assert [m.header.stamp.nanosec for m in estimates] == [k * 10**7 for k in range(60)]
    np.testing.assert_allclose(estimates[-1].velocity, 1, rtol=1e-3)
