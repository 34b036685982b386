"""SDF as users write it, against closed forms. Each robot starts at rest, and is pushed once."""

import itertools
import math
import random

import numpy as np
import pytest
import yaml

from ct_adapt.errors import InputError
from ct_adapt.plants import sdf_file
from ct_adapt.plants.base import JointLimits
from ct_adapt.plants.gazebo_world import WORLDS, GazeboSettings
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.trial.black_box import BlackBox
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.settings import Setup

PENDULUM = (WORLDS / "pendulum.sdf").read_text()
G, DT = 9.8, 0.002  # SDF's default gravity, and one physics step
BOX = "<box><size>0.1 0.2 0.4</size></box>"
MESH = "<mesh><uri>meshes/box.obj</uri></mesh>"


def link(name, mass=1, inertia=1, below=0):
    moments = "".join(f"<{tag}>{inertia}</{tag}>" for tag in ("ixx", "iyy", "izz"))
    inertial = f"<pose>0 0 {-below} 0 0 0</pose><mass>{mass}</mass><inertia>{moments}</inertia>"
    return f"<link name='{name}'><inertial>{inertial}</inertial></link>"


def auto_link(name, geometry, given=""):
    """A box, 0.4 long, that hangs by one end."""
    collision = f"<pose>0 0 -0.2 0 0 0</pose><geometry>{geometry}</geometry>"
    inertial = f"<inertial auto='true'>{given}</inertial>"
    return f"<link name='{name}'>{inertial}<collision name='c'>{collision}</collision></link>"


def joint(name, parent, child, kind="revolute", xyz="0 1 0", more=""):
    ends = f"<parent>{parent}</parent><child>{child}</child>"
    return f"<joint name='{name}' type='{kind}'>{ends}<axis><xyz>{xyz}</xyz>{more}</axis></joint>"


def model(*parts, name="robot"):
    return f"<model name='{name}'>{''.join(parts)}</model>"


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<sdf version='1.11'>{content}</sdf>")
    return str(path)


def save_box_mesh(path, length=0.4):
    corners = itertools.product((-0.05, 0.05), (-0.1, 0.1), (-length / 2, length / 2))
    sides = ("1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4")
    lines = [f"v {x} {y} {z}" for x, y, z in corners]
    lines += [f"vn {n}" for n in ("-1 0 0", "1 0 0", "0 -1 0", "0 1 0", "0 0 -1", "0 0 1")]
    lines += [
        "f " + " ".join(f"{corner}//{i}" for corner in side.split())
        for i, side in enumerate(sides, 1)
    ]
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(lines) + "\n")


def accelerations(gazebo, world, efforts, **settings):
    gazebo.reset(GazeboSettings(world=world, dt=DT, **settings))
    gazebo.advance(np.array(efforts))
    return gazebo.measure().velocity / DT


def box_acceleration(mass, effort, angle, payload=0.0):
    inertia = mass * (0.1**2 + 0.4**2) / 12 + (mass + payload) * 0.2**2
    return (effort - (mass + payload) * G * 0.2 * math.sin(angle)) / inertia


def test_auto_inertials_are_computed_and_then_scaled(gazebo, tmp_path):
    save_box_mesh(tmp_path / "meshes" / "box.obj")
    links = {
        "payload": auto_link("payload", BOX),  # of water
        "given": auto_link("given", BOX, "<mass>3</mass>"),
        "mesh": auto_link("mesh", MESH, "<density>500</density>"),
    }
    joints = [joint(f"{name}_pivot", "base", name) for name in links]
    robot = model("<pose>1 2 3 0 0 0.7</pose>", link("base"), *links.values(), *joints)
    world = save(tmp_path / "model.sdf", robot)
    found = accelerations(gazebo, world, [2.0] * 3, start=0.5, inertia_scale=1.5, payload=2)
    exact = [box_acceleration(1.5 * m, 2.0, 0.5, extra) for m, extra in ((8, 2), (3, 0), (4, 0))]
    assert found == pytest.approx(exact, rel=1e-5)


def test_included_models_find_their_own_meshes_and_nested_joints_move(
    gazebo, tmp_path, monkeypatch
):
    hanging = model(link("base"), auto_link("box", MESH), joint("pivot", "base", "box"))
    for folder, length in ((tmp_path / "R&D" / "long", 0.4), (tmp_path / "lib" / "short", 0.2)):
        save_box_mesh(folder / "meshes" / "box.obj", length)
        save(folder / "new.sdf", hanging)
        (folder / "model.config").write_text(
            "<model><sdf version='1.10'>new.sdf</sdf><sdf version='1.9'>old.sdf</sdf></model>"
        )
    monkeypatch.setenv("GZ_SIM_RESOURCE_PATH", str(tmp_path / "lib"))
    robot = model(
        "<include merge='true'><uri>long</uri></include>",
        "<include><uri>model://short</uri><name>hand</name></include>",
        joint("mount", "world", "base", "fixed"),
        joint("wrist", "base", "hand::base", "fixed"),
    )
    save(tmp_path / "R&D" / "robot.sdf", robot)
    table = model(link("top"), joint("legs", "world", "top", "fixed"), name="table")
    include = "<include><uri>R&amp;D/robot.sdf</uri></include>"
    world = save(tmp_path / "world.sdf", f"<world name='w'>{table}{include}</world>")
    found = accelerations(gazebo, world, [1.0, 2.0])
    assert gazebo.names == gazebo.command_names == ("pivot", "hand::pivot")
    short_inertia = 4 * ((0.1**2 + 0.2**2) / 12 + 0.2**2)
    assert found == pytest.approx([box_acceleration(8, 1.0, 0.0), 2 / short_inertia], rel=1e-5)


def test_a_continuous_joint_turns_past_any_limit(gazebo, tmp_path):
    limit = "<limit><lower>0</lower><upper>0</upper><effort>50</effort></limit>"
    wheel = joint("axle", "world", "wheel", "continuous", more=limit)
    untidy = "<!-- gz sim --verbose --><gz:note>as Gazebo allows</gz:note>"
    untidy += "<plugin name='p' filename='no_such_library'><text>a &amp; b</text></plugin>"
    world = save(tmp_path / "model.sdf", model(untidy, link("wheel", inertia=0.5), wheel))
    gazebo.reset(GazeboSettings(world=world, dt=1.0))
    gazebo.advance(np.array([10.0]))
    assert np.concatenate(gazebo.measure()) == pytest.approx([10, 20], rel=0.003)
    assert gazebo.limits == {"axle": JointLimits(effort=50)}


def geared(leader="motor", more=""):
    mimic = "<multiplier>-2</multiplier><offset>0.1</offset><reference>0.2</reference>"
    return (
        link("base"),
        link("rotor", inertia=0.3),
        link("gear", inertia=0.05),
        joint("motor", "base", "rotor", more=more),
        joint("output", "base", "gear", more=f"<mimic joint='{leader}'>{mimic}</mimic>"),
    )


@pytest.mark.parametrize("scope", ["", "drive::"])
def test_a_mimic_joint_follows_its_leader_and_loads_it(gazebo, tmp_path, scope):
    robot = model(model(*geared(), name="drive")) if scope else model(*geared())
    world = save(tmp_path / "model.sdf", robot)
    gazebo.reset(GazeboSettings(world=world, dt=0.5, start=0.5, viscous_friction=(0.2, 0.1)))
    assert gazebo.command_names == (f"{scope}motor",)
    assert gazebo.measure().position == pytest.approx([0.5, -0.5])
    gazebo.advance(np.array([1.0]))
    position, velocity = gazebo.measure()
    inertia, damping = 0.3 + 4 * 0.05, 0.2 + 4 * 0.1
    speed = (1 - math.exp(-0.5 * damping / inertia)) / damping
    assert velocity == pytest.approx([speed, -2 * speed], rel=0.003)
    assert position[1] == pytest.approx(-2 * (position[0] - 0.2) + 0.1, abs=1e-4)


def cart_pole(gazebo, folder, followed="slider", **plant):
    """Return a trial's setup and rig. The cart has 2 kg, and 0.5 kg hang 0.6 m below it."""
    limit = "<lower>-3</lower><upper>4</upper><velocity>5</velocity><effort>20</effort>"
    robot = model(
        link("cart", mass=2),
        link("pole", mass=0.5, inertia=0.02, below=0.6),
        joint("hinge", "cart", "pole"),
        joint("slider", "world", "cart", "prismatic", "1 0 0", f"<limit>{limit}</limit>"),
    )
    sections = {
        "plant": {"system": "gazebo", "world": save(folder / "model.sdf", robot), **plant},
        "controller": {
            "states": [f"state/{followed}/position", f"state/{followed}/velocity"],
            "command_names": ["slider"],
            "command_min": [-10.0],
            "command_max": [30.0],
            "sine_amplitude": [0.5],
        },
        "trial": {"seed": 0},
    }
    content = {f"/**/{name}": {"ros__parameters": values} for name, values in sections.items()}
    (folder / "scenario.yaml").write_text(yaml.safe_dump(content))
    setup = Setup(load_scenario(str(folder / "scenario.yaml")))
    gazebo.reset(setup.real)
    return setup, Rig(gazebo, setup.controller.states, setup.controller.command_names)


def test_a_joint_that_the_controller_does_not_name_stays_passive(gazebo, tmp_path):
    setup, rig = cart_pole(gazebo, tmp_path, dt=DT)
    rig.start(setup.real).advance(np.array([3.0]))
    mass_matrix = [[0.02 + 0.5 * 0.6**2, -0.5 * 0.6], [-0.5 * 0.6, 2.5]]
    assert gazebo.measure().velocity / DT == pytest.approx(np.linalg.solve(mass_matrix, [0, 3.0]))


def test_a_trial_identifies_the_cart_and_stores_its_limits(gazebo, tmp_path):
    problem = BlackBox(*cart_pole(gazebo, tmp_path)).design()
    assert problem.commands == ("slider",)
    # The pole swings, so the cart's inertia lies between that with it hanging and with it level.
    assert 2.5 - 0.3**2 / 0.2 < 0.01 / problem.B[1, 0] < 2.3
    assert problem.robot.declared() == {
        "robot_type": "effort_joints",
        "command_min": [-10],
        "command_max": [20],
        "position_min": [-3],
        "position_max": [4],
        "speed_limit": [5],
    }


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"followed": "hinge"}, "leave out 'slider'"), ({"coulomb_friction": 9.0}, "do not move")],
)
def test_a_trial_refuses_a_joint_that_it_cannot_move(gazebo, tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        BlackBox(*cart_pole(gazebo, tmp_path, **changes)).design()


@pytest.mark.usefixtures("gazebo")
@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        (PENDULUM[:300], {}, "not valid XML"),
        ("<sdf version='1.9'><world name='w'/></sdf>", {}, "one model with joints .* has none"),
        (PENDULUM.replace('"revolute"', '"ball"'), {}, "'pivot' is ball"),
        (PENDULUM.replace("<mass>1.0", "<mass>1,5"), {}, "mass of 'rod' is not a number"),
        (PENDULUM.replace("<mass>1.0", "<mass>nan"), {}, "mass of 'rod' is not a number"),
        (PENDULUM.replace("<child>rod", "<child>rdo"), {}, "Gazebo cannot read it.*rdo"),
        (PENDULUM.replace("payload", "tip"), {"payload": 1}, "no link named 'payload'"),
        (PENDULUM, {"start": (1, 2)}, "start must have 1 value"),
        (model(*geared(more="<limit><upper>1</upper></limit>")), {"start": 2}, "outside its lim"),
        (model(*geared()), {"coulomb_friction": 0.1}, "set coulomb_friction of joint 'motor'"),
        (model(*geared("nothing")), {}, "nothing"),
        (model(auto_link("box", MESH)), {}, "'meshes/box.obj' is neither in"),
        (model("<include><uri>model://no_such_arm</uri></include>"), {}, "no_such_arm' is neither"),
        (model("<include><uri>world.sdf</uri></include>"), {}, "includes itself"),
        (model("<include><uri>https://localhost/arm</uri></include>"), {}, "downloads nothing"),
    ],
    ids=lambda value: value if isinstance(value, str) and "<" not in value else "",
)
def test_a_mistake_in_a_world_is_named(tmp_path, text, settings, cause):
    (tmp_path / "world.sdf").write_text(text)
    if text.startswith("<model"):
        save(tmp_path / "world.sdf", text)
    with pytest.raises(InputError, match=cause):
        GazeboSettings(world=str(tmp_path / "world.sdf"), **settings)


def test_damaged_xml_is_read_or_refused(tmp_path):
    chance, refused = random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(PENDULUM.encode())
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        (tmp_path / "world.sdf").write_bytes(damaged)
        try:
            assert sdf_file.read_xml(tmp_path / "world.sdf").tag == "sdf"
        except InputError:
            refused += 1
    assert 100 < refused < 300
