"""Files of one run, one for each topic, are one recording."""

import numpy as np
import pytest

from ct_adapt import InputError
from ct_adapt.cli.train import read_samples
from ct_adapt.signals.recording import read_runs

K = np.arange(100)


def series(heading, scale, start=1_700_000_000):
    return f"Time,{heading}\n" + "".join(f"{start + k / 100:.3f},{scale * k}\n" for k in K)


def test_files_and_their_folder_give_the_same_recording(file, listed, model, replay):
    paths = [
        file(series("u", 1), "run/a.csv"),
        file(series("y", 2), "run/b.csv"),
    ]
    assert listed(*paths) == {"u": (100, 100, 0, 99), "y": (100, 100, 0, 198)}
    file("notes\nnone\n", "run/notes.csv")
    for files in (paths, paths[0].parent):
        (run,) = read_runs(files, ["u"], labels=["y"])
        np.testing.assert_array_equal(run.values, np.c_[K, 2 * K])
    result = replay(paths[0].parent, model(["u"], ["y"]))
    np.testing.assert_array_equal(result.rows[:, 1], 2 * K)
    assert "notes.csv is neither a bag nor" in result.err


def test_a_signal_in_several_files_goes_by_its_files_name(file, listed):
    paths = [file(series("x", 1), "log7_cmd_vel.csv"), file(series("x", 2), "log7_vel.csv")]
    assert list(listed(*paths)) == ["cmd_vel/x", "vel/x"]
    (run,) = read_runs(paths, ["vel/x", "/cmd/vel/x", "log7_vel/x"])
    np.testing.assert_array_equal(run.values, np.c_[2 * K, K, 2 * K])
    with pytest.raises(InputError, match=r"in both log7_cmd_vel\.csv and .* 'cmd_vel/x'"):
        read_runs(paths, ["x"])


def test_a_bag_and_a_table_of_one_run_are_joined(bags, file):
    (run,) = read_runs(
        [bags.write(bags.arm(100)), file(series("u", 1))], ["u", "/joint_states/elbow/position"]
    )
    np.testing.assert_allclose(run.values, np.c_[K, np.sin(K / 100)], atol=1e-15)


def test_files_on_two_clocks_are_refused(file):
    paths = [file(series("u", 1, 0), "a.csv"), file(series("y", 2), "b.csv")]
    with pytest.raises(InputError, match="not of one run, or not on one clock"):
        read_runs(paths, ["y", "u"])


def test_train_joins_the_files_of_each_run_and_keeps_the_runs_apart(file):
    texts = [series("u", 1), series("y", 2), series("y", 4), series("u", 3)]
    paths = [file(text, f"{number}.csv") for number, text in enumerate(texts)]
    whole = file("tick,u,y\n" + "".join(f"{10 * k},{5 * k},{6 * k}\n" for k in K))
    t, values, lengths = read_samples([*paths, whole], ["u"], ["y"], ["tick:ms"])
    assert lengths == [100] * 3
    np.testing.assert_array_equal(t, np.tile(K / 100, 3))
    np.testing.assert_array_equal(values, np.vstack([np.c_[a * K, a * K + K] for a in (1, 3, 5)]))
    with pytest.raises(InputError, match=r"3\.csv: unknown signal 'y'"):
        read_samples([*paths[:2], paths[3]], ["u"], ["y"])


def test_a_folder_whose_files_lack_a_unit_is_refused_with_the_option(file, command, listed):
    for name in "ab":
        path = file(f"timestamp,{name}\n20000000,1\n20010000,2\n", f"log/{name}.csv")
    assert "--time timestamp:us for 100 Hz" in command("inspect", path.parent).err
    assert listed(path.parent, "--time", "timestamp:us") == dict.fromkeys("ab", (2, 100, 1, 2))
