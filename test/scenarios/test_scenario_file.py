import random

import pytest
import yaml

from ct_adapt import InputError
from ct_adapt.scenarios import processes
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.scenarios.isolation import isolate, isolated_environment
from ct_adapt.scenarios.parameters_file import Entries, Section
from ct_adapt.scenarios.paths import config_folder
from ct_adapt.scenarios.wiring import topics_to_play

POSTERIOR = "package://ct_adapt/config/lti.npz"
ROBOT = f"""
controller:
  ros__parameters:
    posterior: {POSTERIOR}
    states: [/odom/pose/pose/position/x, /odom/twist/twist/linear/x]
    command_type: twist
    command_topics: [/cmd_vel]
    command_names: [linear/x]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *arguments):
        (tmp_path / "scenario.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_scenario(str(tmp_path / "scenario.yaml"), *arguments)

    return load


@pytest.mark.parametrize("name", ["van_der_pol", "lti", "pendulum", "arm", "robot"])
def test_each_shipped_scenario_loads(name):
    assert load_scenario(name).nodes


@pytest.mark.parametrize("heading", ["plant:", "/plant:", "/**/plant:", "/**:\n plant:"])
def test_numbers_and_headings_are_taken_as_meant(load, heading):
    body = "{system: LTI, A: [0, 0.5, 0, 1], B: [0, 1], dt: 1, position_noise: 1e-5, wait_for: []}"
    (plant,) = load(f"{heading}\n  ros__parameters: {body}").nodes
    settings = plant.settings
    assert (plant.name, settings.A, settings.wait_for) == ("plant", (0, 0.5, 0, 1), ())
    assert (settings.dt, settings.position_noise) == (1.0, 1e-5)


def test_other_packages_nodes_are_left_alone(load):
    scenario = load(
        f"""{ROBOT}
controller_manager:
  ros__parameters:
    update_rate: 100
    update_rate: !units 50
    wheels: {{type: diff_drive_controller/DiffDriveController}}
controller_server:
  ros__parameters: {{use_sim_time: true}}
local_costmap:
  local_costmap:
    ros__parameters: {{model: absent.npz}}
/**:
  ros__parameters: {{use_sim_time: y, frame_id: base, command_topic: drive}}
"""
    )
    assert [(node.name, node.ros_values) for node in scenario.nodes] == [
        ("controller", {"use_sim_time": True})
    ]
    sections = ("controller_manager", "controller_server", "local_costmap/local_costmap")
    assert scenario.left_alone == (*sections, "frame_id", "command_topic")


def test_a_name_with_a_suffix_is_ours_if_its_settings_are(load):
    shared = "/**:\n  ros__parameters: {model: package://ct_adapt/config/van_der_pol.npz}\n"
    bodies = {"predictor_a": "{}", "predictor_b": "{law: sta}", "predictor_yolo": "{weights: a}"}
    own = "".join(f"{name}:\n  ros__parameters: {body}\n" for name, body in bodies.items())
    scenario = load(shared + own + ROBOT.replace("controller:", "controller_left:"))
    names = [node.name for node in scenario.nodes]
    assert names == ["predictor_a", "predictor_b", "controller_left"]


@pytest.mark.parametrize(
    ("headings", "asked", "namespace", "dt"),
    [
        (["plant", "plant"], None, "", 2),
        (["plant", "/**"], None, "", 2),
        (["plant", "/*"], "a", "/a", 2),
        (["/a/b/plant"], None, "/a/b", 1),
        (["/**/plant", "/a/plant", "/b/plant"], None, "", 1),
        (["/**/plant", "/a/plant", "/b/plant"], "a", "/a", 2),
        (["/a/plant", "/plant"], "/a/", "/a", 1),
        (["/*/plant", "/b/**"], "a", "/a", 1),
    ],
)
def test_the_last_section_that_matches_the_namespace_wins(load, headings, asked, namespace, dt):
    text = "".join(f"{h}:\n ros__parameters: {{dt: {k}e-3}}\n" for k, h in enumerate(headings, 1))
    scenario = load(text, asked)
    assert (scenario.namespace, scenario.nodes[0].settings.dt) == (namespace, dt / 1000)


def test_a_parent_launch_file_fills_in_only_what_the_scenario_leaves_unset(load):
    values = {"queue_size": 1, "state_timeout": 2, "robot_description": "<robot/>"}
    inherited = [Section("/**", Entries(tuple(values.items())))]
    settings = load(ROBOT + "    queue_size: 256", "", inherited).nodes[0].settings
    assert (settings.queue_size, settings.state_timeout) == (256, 2)


def test_a_file_saved_on_windows_is_the_same(load):
    text = (config_folder() / "lti.yaml").read_text()
    saved = [text.replace("\n", "\r\n").encode(encoding) for encoding in ("utf-8-sig", "utf-16")]
    values = [[vars(node.settings) for node in load(file).nodes] for file in (text, *saved)]
    assert values[0] == values[1] == values[2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no node"),
        ("plant:\n  epsilon: 1", "epsilon must stand below a node's `ros__parameters:`"),
        ("Plant:\n  ros__parameters: {}", "did you mean 'plant'"),
        ("plant:\n  ros__parameters: {A: 1}", "with no `system`: unknown setting 'A'"),
        ("plnt:\n  ros__parameters: {}", "did you mean 'plant'"),
        ("plant:\n  ros__parameters: {epsilom: 1}", "did you mean 'epsilon'"),
        ("plant:\n  ros__parameters: {dt: 1, dt: 2}", "given twice"),
        ("plant:\n  ros__parameters: {dt: '0,01'}", "must be a finite number"),
        ("/**:\n  ros__parameters: {lw: sta}\npredictor:\n  ros__parameters:", "mean 'law'"),
        ("predictor:\n  ros__parameters: {model: absent.npz}", "absent.npz not found"),
        ("plant:\n ros__parameters:\ncontroler:\n ros__parameters: {states: a}", "'controller'"),
        ("plant:\n ros__parameters:\npredictor_a:\n ros__parameters: {modl: a}", "'model'"),
        ("/a/plant:\n ros__parameters:\n/b/plant:\n ros__parameters:", "in /a and /b; give"),
        ("plant: !!python/object/apply:os.getcwd []", "must stand below"),
        ("plant: {", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_a_garbled_file_loads_or_is_refused_in_words(load):
    lines, chance = (config_folder() / "lti.yaml").read_text().splitlines(), random.Random(0)
    junk = ["", "[", "{a: 1}", "~", "[[1]]", "-", "1e999", "é", "true", "&a", "''", "/**"]
    refused = 0
    for _ in range(300):
        garbled = list(lines)
        for place in chance.sample(range(len(lines)), 2):
            key, _, value = lines[place].partition(":")
            word = chance.choice(junk)
            garbled[place] = chance.choice([f"{key}: {word}", f"{word}:{value}", key.lstrip(), ""])
        try:
            load("\n".join(garbled))
        except InputError:
            refused += 1
    assert 50 < refused < 300


def test_paths_are_relative_to_the_file(load, tmp_path):
    (node,) = load("predictor:\n  ros__parameters: {save_path: a/b.npz}").nodes
    assert node.settings.save_path == str(tmp_path / "a/b.npz")
    with pytest.raises(InputError, match=f"world {tmp_path}/mine.sdf not found"):
        load("plant:\n  ros__parameters: {system: gazebo, world: mine.sdf}")


def test_text_stays_text_in_the_parameters_file(load, tmp_path):
    scenario = load("estimator:\n  ros__parameters: {signals: [a/x, a/y], names: ['y', '1']}")
    arguments = processes.robot(scenario, "").ros_arguments(scenario.nodes[0], tmp_path)
    with open(arguments[-1]) as file:
        text = file.read()
    assert '"y"' in text
    assert yaml.safe_load(text)["/**"]["ros__parameters"]["names"] == ["y", "1"]


@pytest.mark.parametrize("setting", ["autostart", "auto_resume"])
def test_only_a_simulated_controller_starts_and_resumes_by_itself(load, setting):
    assert getattr(processes.simulation(load_scenario("lti"), "").nodes[1].settings, setting)
    assert not getattr(processes.robot(load(ROBOT), "").nodes[0].settings, setting)
    with pytest.raises(InputError, match="activated explicitly"):
        processes.robot(load(f"{ROBOT}    {setting}: true"), "")


def test_replay_plays_only_what_is_read_and_commands_no_robot(load):
    scenario = load(ROBOT + "    autostart: true")
    topics = topics_to_play(scenario, ["/cmd_vel", "/odom", "/imu"])
    plan = processes.replay(scenario, "rover", topics)
    assert plan.remappings == {"/odom": "/rover/replay/odom", "/clock": "/rover/replay/clock"}
    assert plan.nodes[0].settings.command_topics == ("command",)
    assert not plan.nodes[0].settings.autostart


def test_simulations_get_domains_of_their_own(monkeypatch):
    first = isolated_environment()["ROS_DOMAIN_ID"]
    monkeypatch.setenv("ROS_DOMAIN_ID", str(int(first) + 1))
    second = isolated_environment()
    assert int(second["ROS_DOMAIN_ID"]) - int(first) not in (0, 1)
    assert second["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"


@pytest.mark.parametrize(
    ("asked", "used"),
    [("rmw_zenoh_cpp", "rmw_fastrtps_cpp"), ("rmw_cyclonedds_cpp", "rmw_cyclonedds_cpp")],
)
def test_isolation_keeps_only_a_middleware_that_it_can_confine(monkeypatch, asked, used):
    monkeypatch.setenv("RMW_IMPLEMENTATION", asked)
    settings = ["CYCLONEDDS_URI", "GZ_RELAY", "ROS2_EASY_MODE", "ROS_STATIC_PEERS"]
    environment = {**dict.fromkeys(settings, "robot"), "RMW_IMPLEMENTATION": asked, "HOME": "/"}
    assert ", ".join(settings) in isolate(environment, 90)
    assert "robot" not in environment.values()
    assert (environment["RMW_IMPLEMENTATION"], environment["HOME"]) == (used, "/")
