"""The arms that tests share, and the pieces to write others from."""

import numpy as np

from ct_adapt.scenarios.paths import config_folder

SIX_JOINTS = config_folder() / "six_joints.urdf"  # shipped, since scenarios run it too

LIMIT = '<limit lower="-2" upper="2" velocity="3" effort="40"/>'


def words(values):
    return " ".join(map(str, np.ravel(values).tolist()))


def link(name, mass=1.0, centre=(0, 0, 0.1), moments=(0.01, 0.01, 0.005), rpy=(0, 0, 0)):
    """Return a `<link>` whose mesh does not exist."""
    tensor = 'ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"'.format(*moments)
    return (
        f'<link name="{name}"><inertial><origin xyz="{words(centre)}" rpy="{words(rpy)}"/>'
        f'<mass value="{mass}"/><inertia {tensor}/></inertial>'
        '<visual><geometry><mesh filename="package://absent/link.stl"/></geometry></visual></link>'
    )


def joint(name, parent, child, kind="revolute", inside=LIMIT, xyz=(0, 0, 0.2), rpy=(0, 0, 0),
          axis=(0, 1, 0)):  # fmt: skip
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{words(xyz)}" rpy="{words(rpy)}"/><axis xyz="{words(axis)}"/>'
        f"{inside}</joint>"
    )


def robot(*parts):
    return f'<robot name="made_up">{"".join(parts)}</robot>'


def chain(names, **options):
    """Return the parts of an arm, from the link `base` through `link0`, `link1`, …."""
    parts, parent = [link("base")], "base"
    for i, name in enumerate(names):
        parts += [joint(name, parent, f"link{i}", **options), link(f"link{i}")]
        parent = f"link{i}"
    return parts


def random_tree(seed, count=7):
    """Return a URDF with skewed frames, branches, and joints of each kind. The first turns."""
    random, parts = np.random.default_rng(seed), [link("link0")]
    for i in range(1, count + 1):
        kind = (
            random.choice(["revolute", "revolute", "prismatic", "fixed"]) if i > 1 else "revolute"
        )
        parent = i - 1 if random.random() < 0.8 else random.integers(i)
        rpy = random.uniform(-3, 3, 3) if i % 2 else np.pi / 2 * random.integers(-1, 2, 3)
        xyz, centre, axis, tilt = random.uniform(-0.3, 0.3, (4, 3))
        axis /= np.linalg.norm(axis)
        parts += [
            joint(f"joint{i}", f"link{parent}", f"link{i}", kind, LIMIT, xyz, rpy, axis),
            link(f"link{i}", random.uniform(0.5, 3), centre, random.uniform(0.01, 0.02, 3), tilt),
        ]
    return robot(*random.permutation(parts))
