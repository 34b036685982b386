"""Our reader of parameters files, against rcl's own."""

import random

import pytest

from ct_adapt import InputError
from ct_adapt.scenarios.parameters_file import read_sections

HEADINGS = [
    *(["controller"], ["/controller"], ["/**/controller"], ["/*/controller"], ["/**"], ["/*"]),
    *(["/a/controller"], ["a/controller"], ["a", "controller"], ["/a", "b", "controller"]),
    *(["/**", "controller"], ["/a/**"], ["/a/*"], ["/**/b/*"], ["/", "controller"], ["other"]),
    *(["/a/**/controller"], ["/*/*/controller"], ["controller_manager"], ["/b/controller"]),
]
# rcl muddles a parameter whose type changes under one heading, so each name has one type.
VALUES = {
    "count": ["1", "-7", "+3", "0x1F", "010", "0", "!!int 4"],
    "gain": ["0.5", "1e-5", "1.", ".5", "-2E3", "08", "+1.5e+2"],
    "flag": ["true", "False", "ON", "no", "Yes"],
    "text": ["a b", "'1'", '"true"', "!!str 5", "12:30", "2024-01-01", "1_000", "é", "!own x", "="],
    "gains": ["[0.5, 1e3]", "[ -1.0 ,\t2.0, ]", "[]"],
    "names": ["[a, b/c]", "['y', \"1\"]"],
    "outer": ["{inner: 1}", "{inner: 2, deeper: {x: a}}"],
    "outer.inner": ["3"],
}


def random_file(chance):
    lines = []
    for _ in range(chance.randint(1, 6)):
        keys = [*chance.choice(HEADINGS), "ros__parameters"]
        lines += chance.choice([[], [], ["---"], ["# a comment", ""]])
        lines += [f"{'  ' * depth}{key}:" for depth, key in enumerate(keys)]
        for name in chance.sample(list(VALUES), chance.randint(1, 4)):
            gap = chance.choice([" ", " ", "\t", "   "])
            lines.append(f"{'  ' * len(keys)}{name}:{gap}{chance.choice(VALUES[name])}")
    return chance.choice(["\n", "\r\n"]).join(lines)


def ours(path, full_name):
    values = {}
    for section in read_sections(path):
        if section.applies_to(full_name):
            values |= section.parameters()
    return values


def test_a_node_gets_the_values_that_rcl_gives_it(ros_domain, tmp_path):
    from rclpy.node import Node

    chance, path, compared = random.Random(0), tmp_path / "parameters.yaml", 0
    for _ in range(150):
        text, namespace = random_file(chance), chance.choice(["", "/a", "/a/b"])
        if text.count("[]") and text.count("gains") > 1:
            continue  # under one heading, rcl keeps the list that an empty one should replace
        path.write_bytes(text.encode())
        node = Node(
            "controller",
            namespace=namespace,
            context=ros_domain[0],
            cli_args=["--ros-args", "--params-file", str(path)],
            enable_rosout=False,
            start_parameter_services=False,
        )
        expected = {name: p.value for name, p in node._parameter_overrides.items()}
        expected = {name: [] if value is None else value for name, value in expected.items()}
        node.destroy_node()
        found = ours(path, f"{namespace}/controller")
        assert repr(sorted(found.items())) == repr(sorted(expected.items())), text
        compared += len(expected)
    assert compared > 200


def test_aliases_and_merges_work_although_rcl_has_none(tmp_path):
    text = "a:\n ros__parameters: &base {x: &x [1, 2], y: 3}\nb:\n ros__parameters:\n"
    (tmp_path / "f.yaml").write_text(text + "  y: 4\n  <<: *base\n  z: *x")
    assert ours(tmp_path / "f.yaml", "/b") == {"x": [1, 2], "y": 4, "z": [1, 2]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 500, "levels of nesting"),
        ("a0: &a0 1\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}]\n" for k in range(200)), "levels"),
        (
            "a0: &a0 1\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(40)),
            "values",
        ),
        ("a: &a [*a]", "undefined alias"),
        ("[a]: 1", "line 1 is not a name"),
        ("- a", "must hold `name: value` lines"),
        ("ros__parameters: {a: 1}", "below a node's name"),
    ],
    ids=range(7),
)
def test_what_is_no_parameters_file_is_refused(tmp_path, text, cause):
    (tmp_path / "f.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_sections(tmp_path / "f.yaml")


def test_a_garbled_file_is_read_or_refused_in_words(tmp_path):
    chance, path, refused = random.Random(1), tmp_path / "parameters.yaml", 0
    for _ in range(500):
        content = bytearray(random_file(chance).encode())
        for _ in range(chance.randint(1, 3)):
            content[chance.randrange(len(content))] = chance.choice(
                b"[]{}:,&*!|>'\"#-?< \n\t\0\xff0"
            )
        path.write_bytes(content)
        try:
            ours(path, "/a/controller")
        except InputError:
            refused += 1
    assert 100 < refused < 450
