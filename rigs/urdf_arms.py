"""The model and a posterior of an arm with a URDF, made in a moment and without a trial."""

import numpy as np

from ct_adapt import certify
from ct_adapt.adaptation.arm.design import arm_network, arm_problem, bandwidth_for
from ct_adapt.robot import Robot
from ct_adapt.robot.rigid_body import RigidBody

_LINK = """<link name="{0}"><inertial><origin xyz="0 0 -{2}"/><mass value="{1}"/>
  <inertia ixx="{3}" iyy="{3}" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial></link>"""
_JOINT = """<joint name="{0}" type="{1}"><parent link="{2}"/><child link="{3}"/>
  <origin xyz="0 0 -{4}"/><axis xyz="0 1 0"/>
  <limit lower="-2.5" upper="2.5" velocity="6" effort="{5}"/></joint>"""
# The arm of `bodies.Arm`, at a scale of 1.
TWO_LINKS = RigidBody(
    f"""<robot name="arm"><link name="world"/>
    {_LINK.format("upper", 2.5, 0.28, 0.033333)}{_LINK.format("fore", 1.0, 0.175, 0.010508)}
    {_LINK.format("grip", 0.4, 0, 0.0)}
    {_JOINT.format("shoulder", "revolute", "world", "upper", 0, 75)}
    {_JOINT.format("elbow", "revolute", "upper", "fore", 0.4, 20)}
    {_JOINT.format("mount", "fixed", "fore", "grip", 0.35, 0)}</robot>""",
    ("shoulder", "elbow"),
)


def files_of(body, settings, dt=0.01):
    """Return the network, and a posterior for two samples of delay. `settings` are the robot's."""
    joints = len(body.joints)
    robot = Robot.from_mapping({"robot_type": "effort_joints", **settings}, 2 * joints, joints)
    bandwidth, noise = bandwidth_for(body, robot, dt, 2, 1e-3), {"kind": "gaussian", "std": 0.005}
    problem = arm_problem(body, robot, dt, bandwidth, horizon=10, rho=0.02, noise=noise)
    rows = np.random.default_rng(0).normal(0, noise["std"], (100, problem.width))
    return arm_network(body, dt), certify(problem, rows, "steady")
