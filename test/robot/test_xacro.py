"""Xacro files expand as xacro's own command has it, and run no code."""

import numpy as np
import pytest

from ct_adapt.errors import InputError
from ct_adapt.robot.urdf import parse_urdf, read_urdf, xacro_file
from ct_adapt.robot.urdf.xacro_worker import evaluate
from rigs.arms import chain, joint, link

xacro = pytest.importorskip("xacro")

NAMES = {"a": 2, "b": [1.5, -3], "c": {"k": "x_y"}, "len": len, "max": max}


def write(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    opening = '<robot name="made_up" xmlns:xacro="http://www.ros.org/wiki/xacro">'
    path.write_text(opening + "".join(parts) + "</robot>")
    return path


def test_macros_includes_yaml_and_arguments_expand_as_in_xacro(tmp_path):
    (tmp_path / "limits.yaml").write_text("top: !degrees 90\nefforts: [30, 20]")
    limit = '<limit lower="${-data.top}" upper="${radians(45) if i else pi}" velocity="2" '
    limit += "effort=\"${data['efforts'][i] * $(arg gear)}\"/>"
    body = joint("${prefix}${i}", "link${i}", "link${i + 1}", inside=limit) + link("link${i + 1}")
    write(
        tmp_path / "part.xacro",
        f'<xacro:macro name="part" params="i prefix:=j">{body}</xacro:macro>',
    )
    path = write(
        tmp_path / "arm.urdf",
        '<xacro:arg name="gear" default="1"/><xacro:include filename="part.xacro"/>',
        '<xacro:property name="data" value="${xacro.load_yaml(\'limits.yaml\')}"/>',
        link("link0"),
        '<xacro:part i="0"/><xacro:if value="${len(data.efforts) > 1}">',
        '<xacro:part i="1"/></xacro:if>',
    )
    arm = read_urdf(path, arguments={"gear": "2"})
    assert (arm.names, arm.effort.tolist()) == (("j0", "j1"), [60, 40])
    assert arm.text == parse_urdf(xacro.process_file(path, mappings={"gear": "2"}).toxml()).text


def test_a_package_is_found_in_a_checkout_that_is_not_built(tmp_path):
    write(tmp_path / "checkout/urdf/parts.xacro", *chain("ab"))
    (tmp_path / "checkout/package.xml").write_text("<package><name>my_arm</name></package>")
    include = '<xacro:include filename="$(find my_arm)/urdf/parts.xacro"/>'
    assert read_urdf(write(tmp_path / "checkout/urdf/arm.xacro", include)).names == ("a", "b")


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("${python.vars(xacro.load_yaml)}", "vars"),
        ("${[c for c in ().__class__.__base__.__subclasses__()]}", "runs no code"),
        ("${open('MARK', 'w')}", "'open' is not defined"),
        ("$(eval [1].sort)", "runs no code"),
        ("${xacro.load_yaml('object.yaml')}", "python/object"),
        ("$(arg unset)", "NAME:=VALUE"),
    ],
)
def test_an_expression_that_cannot_be_data_is_refused(tmp_path, expression, cause):
    mark = tmp_path / "mark"
    (tmp_path / "object.yaml").write_text(f"!!python/object/apply:os.mkdir ['{mark}']")
    path = write(tmp_path / "arm.xacro", *chain([expression.replace("MARK", str(mark))]))
    with pytest.raises(InputError, match=cause):
        read_urdf(path)
    assert not mark.exists()


def test_an_endless_expression_is_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(xacro_file, "TIMEOUT", 0.3)
    with pytest.raises(InputError, match="did not expand it within"):
        read_urdf(write(tmp_path / "arm.xacro", *chain(["${9 ** 9 ** 9}"])))


def random_expression(random, depth):
    if not depth:
        return str(random.choice(["a", "b", "b[1]", "c['k']", "0", "3", "0.5", "'x'", "True"]))
    forms = ["({} + {})", "({} * {})", "({} / {})", "({} % {})", "({} // {})", "(-{})", "(not {})"]
    forms += ["({} < {} <= {})", "({} in {})", "({} and {} or {})", "({} if {} else {})", "len({})"]
    forms += ["max({}, {})", "[{}, {}][:{}]", "[a * {} for a in b if {}]", "({}).split('_')"]
    return random.choice(forms).format(*(random_expression(random, depth - 1) for _ in range(3)))


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_expressions_have_the_values_that_python_gives():
    random, compared = np.random.default_rng(0), 0
    for _ in range(1000):
        text = random_expression(random, random.integers(1, 3))
        try:
            expected = eval(text, dict(NAMES))
        except (TypeError, ZeroDivisionError, AttributeError):
            with pytest.raises((TypeError, ZeroDivisionError, AttributeError, ValueError)):
                evaluate(text, NAMES)
        else:
            assert evaluate(text, NAMES) == expected, text
            compared += 1
    assert compared > 300


@pytest.mark.parametrize(
    "text", ["len.__self__", "(lambda: 1)()", "__import__('os')", "c.__class__", "(x := 1)"]
)
def test_nothing_leads_from_data_to_the_interpreter(text):
    with pytest.raises(ValueError, match="runs no code"):
        evaluate(text, NAMES)
