"""Reading URDF files: against Pinocchio, on what real files get wrong, and on damaged ones."""

import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from ct_adapt.errors import InputError
from ct_adapt.robot.urdf import parse_urdf, read_urdf
from ct_adapt.robot.urdf.geometry import mass_centre_tensor
from rigs.arms import LIMIT, SIX_JOINTS, chain, joint, link, random_tree, robot

SIX = ("a", "b", "c", "d", "e", "f")


def pinocchio_terms(text, names, position):
    """Return M(q) and g(q) of these joints, with every other one at zero."""
    pin = pytest.importorskip("pinocchio")
    model = pin.buildModelFromXML(text)
    at = [model.joints[model.getJointId(name)].idx_v for name in names]
    q = np.zeros(model.nq)
    q[at] = position
    mass = np.triu(pin.crba(model, model.createData(), q))
    mass = mass + np.triu(mass, 1).T
    return mass[np.ix_(at, at)], pin.computeGeneralizedGravity(model, model.createData(), q)[at]


@pytest.mark.parametrize("seed", range(12))
def test_the_arm_and_its_cleaned_text_have_the_dynamics_of_the_file(seed):
    text, random = random_tree(seed), np.random.default_rng(seed)
    moving = re.findall(r'<joint name="(\w+)" type="(?:revolute|prismatic)"', text)
    names = random.permutation(moving)[: max(len(moving) - seed % 3, 1)].tolist()
    arm, position = parse_urdf(text, names), random.uniform(-2, 2, len(names))
    assert list(arm.names) == names
    for source in (text, arm.text):
        mass, weight = pinocchio_terms(source, names, position)
        assert arm.mass_matrix(position) == pytest.approx(mass, abs=1e-9)
        assert arm.weight(position) == pytest.approx(weight, abs=1e-9)


def test_the_six_joint_arm_has_its_limits_and_carries_a_payload_at_its_tool():
    arm = read_urdf(SIX_JOINTS)
    assert arm.names == ("pan", "lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
    assert arm.effort.tolist() == [90, 90, 50, 15, 15, 15]
    assert (arm.lower[1], arm.upper[2], arm.speed[3]) == (-2.2, 2.6, 3.0)
    level = [0, math.pi / 2, 0, 0, 0, 0]
    added = arm.carrying(2.0).weight(level) - arm.weight(level)
    assert added[1] == pytest.approx(-2.0 * 9.81 * (0.36 + 0.32 + 0.085))


@pytest.mark.parametrize(
    "hand",
    [
        [joint("gripper", "link5", "x"), link("x")],
        [joint("x", "link5", "left_finger"), link("left_finger")],
        [joint("x", "link5", "x"), link("x"), joint("y", "link5", "y"), link("y")],
        [
            *(joint("x", "link5", "x"), link("x"), link("y")),
            joint("y", "link5", "y", inside=LIMIT + '<mimic joint="x" multiplier="-1"/>'),
        ],
    ],
)
def test_fingers_are_locked_and_their_mass_stays(hand):
    arm = parse_urdf(robot(*chain(SIX), *hand))
    assert arm.names == SIX
    assert arm.mass == 6 + len(hand) // 2
    assert any("locked" in sentence for sentence in arm.assumed)


def test_a_locked_joint_is_within_its_limits_and_a_mimic_follows_it():
    slide = {"kind": "prismatic", "axis": (1, 0, 0), "xyz": (0, 0, 0)}
    leader = '<limit lower="0.1" upper="0.3"/>'
    follower = LIMIT + '<mimic joint="finger" multiplier="2" offset="0.05"/>'
    hand = [joint("finger", "link0", "x", inside=leader, **slide), link("x")]
    hand += [joint("other", "link0", "y", inside=follower, **slide), link("y")]
    arm = parse_urdf(robot(*chain("a"), *hand))
    assert arm.weight([0.0]) == pytest.approx([-9.81 * (0.1 + 0.25)])


@pytest.mark.parametrize("kind", ["fixed", "floating"])
def test_an_undeclared_world_is_added_and_its_mount_turns_gravity(kind):
    mount = joint("mount", "world", "base", kind, rpy=(math.pi, 0, 0))
    upright, hanging = parse_urdf(robot(*chain("ab"))), parse_urdf(robot(mount, *chain("ab")))
    assert hanging.weight([1, 1]) == pytest.approx(-upright.weight([1, 1]))
    assert any("'world' is not declared" in sentence for sentence in hanging.assumed)


@pytest.mark.parametrize(
    ("kind", "inside", "expected"),
    [
        ("continuous", LIMIT, (-math.inf, math.inf, 3, 40)),
        ("revolute", LIMIT.replace('2"', '1e16"'), (-math.inf, math.inf, 3, 40)),
        ("revolute", LIMIT + '<safety_controller soft_upper_limit="1.5"/>', (-2, 1.5, 3, 40)),
        ("revolute", '<limit velocity="3" effort="40"/>', (-math.pi, math.pi, 3, 40)),
        ("prismatic", "", (-0.1, 0.1, 0.1, 15)),
    ],
)
def test_limits_are_read_or_filled_in(kind, inside, expected):
    arm = parse_urdf(robot(*chain("a", kind=kind, inside=inside)))
    for each in (arm, parse_urdf(arm.text)):
        assert (*each.lower, *each.upper, *each.speed, *each.effort) == pytest.approx(expected)
    assert arm.effort_units == ("N" if kind == "prismatic" else "N·m",)
    assert ("lacks limits" in " ".join(arm.assumed)) == ("lower" not in inside)


@pytest.mark.parametrize(
    ("last", "said"),
    [
        ('<link name="link1"/>', "no mass"),
        (link("link1", moments=(0, 0, 0)), "missing or impossible"),
        (link("link1", moments=(1, 0.01, 0.01)), "missing or impossible"),
    ],
)
def test_inertias_that_cannot_exist_are_mended_and_told(last, said):
    arm = parse_urdf(robot(*chain("ab")[:-1], last))
    least, middle, most = np.linalg.eigvalsh(mass_centre_tensor(arm.inertias["link1"])[2])
    assert least > 0
    assert least + middle > most
    assert any(said in sentence and "link1" in sentence for sentence in arm.assumed)


@pytest.mark.parametrize(
    ("text", "joints", "cause"),
    [
        ("<sdf/>", (), "must be <robot>"),
        ("<robot", (), "not valid XML"),
        (robot(link("a")), (), "no revolute"),
        (robot(*chain("aa")), (), "two joints are named"),
        (robot(*chain("a"), joint("b", "link0", "lost")), (), "unknown link 'lost'"),
        (robot(*chain("ab"), joint("c", "link1", "base")), (), "closed loop"),
        (robot(*chain("ab"), joint("c", "base", "link1")), (), "child of two"),
        (robot(*chain("a", axis=(0, 0, 0))), (), "axis of joint 'a' is zero"),
        (robot(*chain("a", xyz=("0,1", 0, 0))), (), "xyz of <origin> must be 3 numbers"),
        (robot(*chain("a", inside='<limit lower="1" upper="-1"/>')), (), "limits of 1 to -1"),
        (robot(*chain("a", inside='<limit effort="nan"/>')), (), "effort of <limit>"),
        (robot(*chain(["elbow"])), ["elbo"], "elbow"),
        (robot(*chain("a")), ["a", "a"], "named twice"),
        (robot(*chain(range(40))), (), "over the limit of 32"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_wrong_file_is_refused_with_the_cause(text, joints, cause):
    with pytest.raises(InputError, match=cause):
        parse_urdf(text, joints)


def test_entities_neither_read_other_files_nor_grow_without_end(tmp_path):
    (tmp_path / "more.xml").write_text(joint("b", "link0", "x") + link("x"))
    outside = f'<!DOCTYPE robot [<!ENTITY more SYSTEM "{tmp_path / "more.xml"}">]>'
    with pytest.raises(InputError, match="entit"):
        parse_urdf(outside + robot(*chain("a"), "&more;"))
    nested = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
    with pytest.raises(InputError, match="entit"):
        parse_urdf(f'<!DOCTYPE robot [<!ENTITY e0 "x">{nested}]>' + robot(*chain("a"), "&e10;"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(tmp_path, encoding):
    (tmp_path / "arm.urdf").write_text(SIX_JOINTS.read_text(), encoding, newline="\r\n")
    assert read_urdf(tmp_path / "arm.urdf").text == read_urdf(SIX_JOINTS).text


def damaged(seed):
    """Return a URDF in which a few elements or attributes are lost, doubled or changed."""
    random = np.random.default_rng(seed)
    root = ElementTree.fromstring(random_tree(seed % 5, 4))
    values = ["", "0", "-1", "1e-300", "1e6", "1e300", "nan", "inf", "0 0 0", "1e6 1e-9 -1e6"]
    values += ["world", "payload", "link1", "joint2", "fixed", "continuous", "planar", "prismatic"]
    for _ in range(random.integers(1, 5)):
        pairs = [(parent, child) for parent in root.iter() for child in parent]
        parent, element = pairs[random.integers(len(pairs))]
        action = random.integers(6) if element.attrib else 0
        if action == 0:
            parent.remove(element)
        elif action == 1:
            ElementTree.SubElement(parent, "mimic", joint=f"joint{random.integers(6)}")
        elif action == 2:
            del element.attrib[random.choice(list(element.attrib))]
        else:
            element.set(str(random.choice(list(element.attrib))), str(random.choice(values)))
    return ElementTree.tostring(root, encoding="unicode")


@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_refused_or_gives_an_arm_that_could_exist():
    read = 0
    for seed in range(250):
        try:
            arm = parse_urdf(damaged(seed))
        except InputError:
            continue
        read += 1
        assert (arm.lower < arm.upper).all(), seed
        assert (np.isfinite([arm.speed, arm.effort]) & (arm.speed > 0) & (arm.effort > 0)).all()
        assert np.diag(arm.mass_matrix(arm.home)).min() > 0, seed
        again = parse_urdf(arm.text, arm.names)
        assert again.weight(arm.home) == pytest.approx(arm.weight(arm.home), 1e-6, 1e-3), seed
    assert 60 < read < 220
