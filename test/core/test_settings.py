from dataclasses import dataclass

import numpy as np
import pytest

from ct_adapt import InputError
from ct_adapt.settings import Settings, one_or_each, setting


@dataclass(frozen=True)
class Example(Settings):
    gain: float = setting(1.0, "", above=0.0, maximum=100.0)
    count: int = setting(1, "", minimum=0)
    limits: tuple[float, ...] = setting((1.0,), "")
    names: tuple[str, ...] = setting((), "")
    law: str = setting("sta", "", choices=("sta", "frozen"))
    timeout: float | None = setting(None, "")
    enabled: bool = setting(True, "")


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("gain", 50, 50.0),
        ("gain", "1e-5", 1e-5),
        ("gain", np.float32(0.5), 0.5),
        ("count", 3.0, 3),
        ("limits", [0, 0], (0.0, 0.0)),
        ("limits", [0, "1e-5", 0.5], (0.0, 1e-5, 0.5)),
        ("limits", 2, (2.0,)),
        ("limits", [], ()),
        ("limits", None, ()),
        ("limits", "[0,0.25]", (0.0, 0.25)),
        ("limits", "[]", ()),
        ("names", "[x, 1, 'p[0]']", ("x", "1", "p[0]")),
        ("enabled", "n", False),
        ("names", "/imu/z", ("/imu/z",)),
        ("law", "Frozen", "frozen"),
        ("timeout", None, None),
    ],
)
def test_values_are_read_as_meant(name, written, meant):
    assert repr(getattr(Example.from_mapping({name: written}), name)) == repr(meant)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("gian", 1, "did you mean 'gain'"),
        ("gain", 0, "gain must be > 0 and ≤ 100"),
        ("gain", float("nan"), "finite number"),
        ("gain", True, "finite number"),
        ("gain", [1], "finite number"),
        ("gain", None, "finite number"),
        ("gain", 10**400, "finite number"),
        ("count", 1.5, "whole number"),
        ("limits", [[1, 2]], "finite number"),
        ("limits", "[1,,2]", "finite number"),
        ("names", [1], "text"),
        ("law", "stb", "did you mean 'sta'"),
        ("enabled", "maybe", "true or false"),
    ],
)
def test_a_wrong_value_names_its_cause(name, value, cause):
    with pytest.raises(InputError, match=cause):
        Example.from_mapping({name: value})


def test_one_value_stands_for_all():
    assert one_or_each("limit", (2.0,), 3) == (2.0, 2.0, 2.0)
    assert one_or_each("limit", (1.0, 2.0), 2) == (1.0, 2.0)
    with pytest.raises(InputError, match="limit must have 1 or 3 values, not 2"):
        one_or_each("limit", (1.0, 2.0), 3)
