import json
import math

import numpy as np
import pytest

from ct_adapt import InputError, Problem
from ct_adapt.robot import EffortJoints, Robot, RobotSettings, as_limits

ARM = {
    "robot_type": "effort_joints",
    "angles": [1],
    "position_min": as_limits([-2, -math.inf]),
    "position_max": as_limits([2, math.inf]),
    "speed_limit": 3,
    "acceleration_limit": [10, 20],
}


def test_limits_land_on_the_states_that_they_bound():
    arm = Robot.from_mapping(ARM, 4, 2)
    assert isinstance(arm, EffortJoints)
    assert arm.state_max.tolist() == [2, math.inf, 3, 3] == (-arm.state_min).tolist()
    assert arm.top_rate.tolist() == [3, 3, 10, 20]
    assert arm.top_acceleration.tolist() == [10, 20, math.inf, math.inf]


def test_only_declared_angles_go_the_short_way():
    change = Robot.from_mapping(ARM, 4, 2).difference(np.full(4, 3.0), np.full(4, -3.0))
    assert change == pytest.approx([6, 6 - 2 * math.pi, 6, 6])


def test_it_survives_json_and_a_problem_file(tmp_path):
    arm = Robot.from_mapping(ARM, 4, 2)
    assert Robot.from_mapping(json.loads(json.dumps(arm.to_mapping()))) == arm
    problem = Problem(np.eye(4), np.ones((4, 2)), 1, 1, horizon=2, dt=0.1, robot=arm)
    problem.save(tmp_path / "problem.yaml")
    assert Problem.load(tmp_path / "problem.yaml").robot == arm


def test_given_settings_win_and_the_rest_stay():
    arm = Robot.from_mapping(ARM, 4, 2).updated(RobotSettings(speed_limit=(1.0,)))
    assert arm.top_rate.tolist() == [1, 1, 10, 20]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"command_min": 1, "command_max": 0}, "must be below command_max"),
        ({"command_max": 1, "safe_command": 2}, "must lie between"),
        ({"reference": [1, 2, 3]}, "reference must have 1 or 4 values"),
        ({"angles": [4]}, "from 0 to 3"),
        ({"angles": [2]}, "a velocity"),
        ({"angles": [0]}, "does not wrap"),
        ({"position_max": -3, "angles": []}, "must be below position_max"),
        ({"robot_type": "linear"}, "position_min has no meaning"),
        ({"robot_type": "base"}, "must be the 2 speed"),
        ({"robot_type": "effort_joint"}, "did you mean 'effort_joints'"),
        ({"state_size": 3}, "there are 3 states"),
    ],
)
def test_a_declaration_that_cannot_be_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        Robot.from_mapping(ARM | changes, 4, 2)
