"""The compiled rigid-body kernels, against Pinocchio's own algorithms."""

import numpy as np
import pytest

from ct_adapt import InputError
from ct_adapt.robot.dynamics import Dynamics
from ct_adapt.robot.rigid_body import RigidBody
from rigs.arms import SIX_JOINTS

pin = pytest.importorskip("pinocchio")

URDF = SIX_JOINTS.read_text()
NAMES = ("pan", "lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
MIXED = (
    URDF.replace('"pan" type="revolute"', '"pan" type="continuous"')
    .replace('"elbow" type="revolute"', '"elbow" type="prismatic"')
    .replace('<origin xyz="0 0 0.32"/>', '<origin xyz="0 0 0.32" rpy="0.3 -0.5 1"/>')
)


@pytest.mark.parametrize(
    ("urdf", "joints"),
    [(URDF, NAMES), (MIXED, NAMES), (MIXED, ("wrist_2", "pan", "elbow", "lift"))],
    ids=["plain", "continuous and prismatic", "some locked, in another order"],
)
def test_efforts_and_inertia_are_pinocchios(urdf, joints):
    dynamics = Dynamics(RigidBody(urdf, joints, (0.2,)))
    model, data, columns = dynamics.model, dynamics.model.createData(), dynamics.columns
    order = np.argsort(columns)
    for q, v, a in dynamics.random_motions(5).transpose(1, 0, 2):
        pose = dynamics.configuration(q)
        efforts = pin.rnea(model, data, pose, v[order], a[order])[columns] + 0.2 * a
        inertia = pin.crba(model, data, pose)[np.ix_(columns, columns)] + 0.2 * np.eye(len(q))
        assert dynamics.efforts(q, v, a) == pytest.approx(efforts, abs=1e-10)
        assert dynamics.inertia(q) == pytest.approx(inertia, abs=1e-10)


def test_the_identifiable_directions_hold_all_that_shows_in_the_efforts():
    dynamics = Dynamics(RigidBody(URDF, NAMES))
    directions = dynamics.identifiable()
    effects = dynamics.regressor(*dynamics.random_motions(20, seed=1)) @ np.hstack(
        [dynamics.link_spread, dynamics.payload_spread]
    )
    assert directions.shape[1] <= 36  # the base parameters of such an arm
    assert effects @ directions @ directions.T == pytest.approx(
        effects, abs=1e-3 * np.abs(effects).max()
    )


@pytest.mark.parametrize(
    ("urdf", "joints", "cause"),
    [("<robot", NAMES, "cannot read"), (URDF, ("lifts",), "lift")],
    ids=["broken", "misspelt"],
)
def test_a_body_that_is_not_in_its_urdf_is_refused(urdf, joints, cause):
    with pytest.raises(InputError, match=cause):
        Dynamics(RigidBody(urdf, joints))
