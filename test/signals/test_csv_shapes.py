"""Long tables, vectors in cells, headers of several rows, and formats that are not read."""

import contextlib
import gzip
import shlex
import subprocess

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ct_adapt import InputError
from ct_adapt.signals.overview import overview
from ct_adapt.signals.recording import open_recording, read_runs

T = (np.arange(240) / 100).tolist()
U = np.sin(3 * np.array(T)).tolist()
SAMPLES = list(zip(T, U, strict=True))


def rows(header, pattern):
    """Write `pattern` for each time t, with u = sin 3t and v = u + 10."""
    return header + "\n" + "".join(pattern.format(t=t, u=u, v=u + 10) + "\n" for t, u in SAMPLES)


# The text, and the names under which u and v are listed
SHAPES = {
    "long": (rows("t,joint,q", "{t},hip,{u}\n{t},knee,{v}"), "hip/q", "knee/q"),
    "long, under any heading": (rows("t,limb,q", "{t},hip,{u}\n{t},knee,{v}"), "hip/q", "knee/q"),
    "long, sorted by joint": (
        rows("t,joint,q", "{t},hip,{u}") + rows("", "{t},knee,{v}"),
        "hip/q",
        "knee/q",
    ),
    "long, with decimal commas": (
        rows("t;joint;q", "{t};hip;{u}\n{t};knee;{v}").replace(".", ","),
        "hip/q",
        "knee/q",
    ),
    "long, by number": (rows("t,id,q", "{t},1,{u}\n{t},2,{v}"), "id_1/q", "id_2/q"),
    "long, sorted by number": (
        rows("t,joint_id,q", "{t},1,{u}") + rows("", "{t},2,{v}"),
        "joint_id_1/q",
        "joint_id_2/q",
    ),
    "melted": (
        rows("t,joint,field,value", "{t},hip,q,{u}\n{t},hip,dq,{v}\n{t},knee,q,0"),
        "hip/q",
        "hip/dq",
    ),
    "rostopic of /tf": (
        "%time,field.transforms0.child_frame_id,field.transforms0.transform.translation.x\n"
        + "".join(f"{k}0000000,a,{u}\n{k}0000000,b,{u + 10}\n" for k, u in enumerate(U)),
        "a/translation/x",
        "b/translation/x",
    ),
    "lists": (rows(",t,p", '0,{t},"[{u}, {v}, 3.0]"'), "p[0]", "p[1]"),
    "NumPy arrays": (rows("t;p", "{t};[ {u}  {v} 3. ]"), "p[0]", "p[1]"),
    "NumPy numbers": (rows("t,p", '{t},"(np.float64({u}), np.float64({v}))"'), "p[0]", "p[1]"),
    "joints in cells": (
        rows("t,name,position", "{t},\"['hip', 'knee']\",\"array('d', [{u}, {v}])\""),
        "hip/position",
        "knee/position",
    ),
    "motion capture": (
        rows(
            "Version,1.23,Start Time,noon\n\n,Type,Body,Body,Body\n,Name,cart,cart,pole\n"
            ",ID,A1F,A1F,B20\n,,Rotation,Position,Position\nFrame,Time (Seconds),X,X,X",
            "0,{t},0,{u},{v}",
        ),
        "cart/Position/X",
        "pole/Position/X",
    ),
    "merged cells": (rows("t,cart,,pole\n,x,y,x", "{t},0,{u},{v}"), "cart/y", "pole/x"),
    "groups under empty columns": (
        rows("t,linear,x,angular,x", "{t},,{u},,{v}"),
        "linear/x",
        "angular/x",
    ),
    "a mode is no member": (
        "t,mode,a,b\n"
        + "".join(f"{t},{'up' if u > 0 else 'down'},{u},{u + 10}\n" for t, u in SAMPLES),
        "a",
        "b",
    ),
    "one member needs no name": (rows("t,child_frame_id,a,b", "{t},base,{u},{v}"), "a", "b"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_series_is_listed_and_read_under_its_own_name(file, listed, shape):
    text, *names = SHAPES[shape]
    found = listed(file(text))
    assert [found[name][:2] for name in names] == [(240, 100)] * 2
    (run,) = read_runs(file(text), names)
    assert run.t.tolist() == T
    assert run.values.tolist() == [[u, u + 10] for u in U]


@pytest.mark.parametrize(
    ("text", "signal", "cause"),
    [
        (SHAPES["long"][0], "q", "not one series.*'hip/q' or 'knee/q'"),
        (SHAPES["long, sorted by joint"][0], "q", "not one series"),
        (rows("t,name0,x0", "{t},hip,{u}") + "3,knee,1\n", "x0", "not one series"),
        (SHAPES["lists"][0] + '0,3,"[1, 2]"\n', "p[0]", "a vector of 2 among those of 3"),
        (rows("t,q", "{t},{u}\n{t},{v}"), "q", "name it in a column headed joint"),
    ],
    ids=["long", "sorted", "indexed", "vector", "unnamed"],
)
def test_several_members_are_never_one_series(file, text, signal, cause):
    with pytest.raises(InputError, match=cause):
        read_runs(file(text), [signal])


def test_a_column_that_one_member_fills_keeps_its_heading(file):
    path = file(rows("t,sensor,a,b", "{t},imu,{u},\n{t},gps,,{v}"))
    assert read_runs(path, ["a", "b"])[0].values.tolist() == [[u, u + 10] for u in U]


@pytest.mark.parametrize("pattern", ["q{}", "pose.orientation.{}", "Rotation {}", "q_RS_{} []"])
@pytest.mark.parametrize("count", [5, 50])
def test_a_quaternion_has_roll_pitch_and_yaw_beside_it(file, listed, pattern, count):
    quaternions = np.random.default_rng(0).normal(size=(count, 4))
    lines = [["t", *map(pattern.format, "wxyz")], *np.c_[T[:count], quaternions].tolist()]
    path = file("".join(",".join(map(str, line)) + "\n" for line in lines))
    angles = list(map(pattern.format, ("roll", "pitch", "yaw")))
    assert list(listed(path))[4:] == angles
    expected = Rotation.from_quat(np.roll(quaternions, -1, axis=1)).as_euler("xyz")
    np.testing.assert_allclose(read_runs(path, angles)[0].values, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("content", "name", "tool"),
    [
        (b"ULog\x01\x12\x35\x01\0\0", "PX4 ULog", "ulog2csv"),
        (b"\xa3\x95\x80\x80YFMT\0", "ArduPilot", "mavlogdump.py"),
        (b"PAR1\x15\x04\0", "Parquet", "python"),
    ],
)
def test_another_format_is_named_with_the_command_that_converts_it(file, content, name, tool):
    path = file(content, "it's a $(log).dat")
    with pytest.raises(InputError, match=name) as error:
        open_recording(path)
    words = shlex.split(str(error.value).splitlines()[-1])
    assert words[0] == tool and str(path) in words


def test_the_command_for_a_compressed_file_gives_a_recording(file):
    path = file(gzip.compress(rows("t,a", "{t},{u}").encode()), "my run.csv.gz")
    with pytest.raises(InputError, match="gzip") as error:
        open_recording(path)
    subprocess.run(shlex.split(str(error.value).splitlines()[-1]), check=True)
    assert read_runs(path.with_suffix(""), ["a"])[0].values[:, 0].tolist() == U


@pytest.mark.parametrize("shape", SHAPES)
def test_random_edits_are_read_or_refused_but_never_crash(file, shape):
    random, (whole, *names) = np.random.default_rng(0), SHAPES[shape]
    pieces = [*",;\"'\n []()/#0", "", "nan", "1e999", "joint", "time"]
    read = 0
    for _ in range(20):
        text = "".join(whole.splitlines(keepends=True)[:25])
        for _ in range(random.integers(1, 4)):
            place = random.integers(len(text) if random.random() < 0.5 else 60)
            text = text[:place] + random.choice(pieces) + text[place + random.integers(5) :]
        with contextlib.suppress(InputError):
            read += bool(overview(open_recording(file(text))))
            read_runs(file(text), names)
    assert read
