import random

import pytest
import yaml

from ct_adapt import InputError
from ct_adapt.scenarios import processes
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.scenarios.isolation import isolated_environment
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
    def load(text):
        (tmp_path / "scenario.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_scenario(str(tmp_path / "scenario.yaml"))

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


def test_a_file_saved_on_windows_is_the_same(load):
    text = (config_folder() / "lti.yaml").read_text()
    saved = [text.replace("\n", "\r\n").encode(encoding) for encoding in ("utf-8-sig", "utf-16")]
    values = [[vars(node.settings) for node in load(file).nodes] for file in (text, *saved)]
    assert values[0] == values[1] == values[2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must hold `name: value` lines"),
        ("plant:\n  epsilon: 1", "must hold only `ros__parameters:`"),
        ("Plant:\n  ros__parameters: {}", "did you mean 'plant'"),
        ("plant:\n  ros__parameters: {A: 1}", "with no `system`: unknown setting 'A'"),
        ("plnt:\n  ros__parameters: {}", "did you mean 'plant'"),
        ("plant:\n  ros__parameters: {epsilom: 1}", "did you mean 'epsilon'"),
        ("plant:\n  ros__parameters: {dt: 1, dt: 2}", "given twice"),
        ("plant:\n  ros__parameters: {dt: '0,01'}", "must be a finite number"),
        ("/**:\n  ros__parameters: {lw: sta}\npredictor:\n  ros__parameters:", "mean 'law'"),
        ("predictor:\n  ros__parameters: {model: absent.npz}", "absent.npz not found"),
        ("plant:\n  ros__parameters:\n/plant:\n  ros__parameters:", "two sections"),
        ("plant: !!python/object/apply:os.getcwd []", "not valid YAML"),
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


def test_a_robots_controller_never_starts_itself(load):
    assert not processes.robot(load(ROBOT), "").nodes[0].settings.autostart
    with pytest.raises(InputError, match="activated explicitly"):
        processes.robot(load(ROBOT + "    autostart: true"), "")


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
