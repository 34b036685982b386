"""The arm that tests share. It is shipped, since scenarios run it too."""

from ct_adapt.scenarios.paths import config_folder

SIX_JOINTS = config_folder() / "six_joints.urdf"
