"""Saving, loading and verifying posteriors."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import InputError, Posterior, certify
from ct_adapt.storage import load_archive, save_archive
from rigs.certificates import chains as plants

DATA = Path(__file__).parent / "data"


@pytest.fixture
def saved(posterior, tmp_path):
    posterior.save(tmp_path / "p.npz")
    return tmp_path / "p.npz"


@pytest.mark.parametrize("method", ["structured", "paper"])
@pytest.mark.parametrize(
    "changes",
    [
        {"noise": "bounded", "delay": 1, "terminal": "lqr"},
        {"noise": {"covariance": 5e-4}, "terminal": 2, "model_error": {"A": 1e-3}},
    ],
)
def test_a_posterior_reads_back(rng, tmp_path, method, changes):
    problem = plants.reference(horizon=4, states=["p", "v"], **changes)
    posterior = certify(problem, plants.bounded(rng, problem, 64), method)
    posterior.save(tmp_path / "p.npz")
    loaded = Posterior.load(tmp_path / "p.npz")
    assert loaded.summary() == posterior.summary()
    assert loaded.problem.states == ("p", "v")
    assert loaded.controller().step([1, 2]) == posterior.controller().step([1, 2])


@pytest.mark.parametrize(
    ("name", "bounds", "command"),
    [
        ("default", (0.91663466, 5.58083486), -1.85099646),
        ("gaussian", (0.3023474, 1.07816653), -1.8092557),
        ("paper", (0.45080666, 4.80913527), 0.06234632),
    ],
)
def test_format_1_still_opens(name, bounds, command):
    """These files are never made again: a change to the bounds' arithmetic needs a new format."""
    posterior = Posterior.load(DATA / f"format_1_{name}.npz")
    assert (posterior.bound, posterior.running_bound) == pytest.approx(bounds)
    assert posterior.controller().step([1.0, -1.0]) == pytest.approx([command])


def test_format_2_still_opens():
    """Nor is this one, of fitted outputs with limits, a load and `load_time`."""
    posterior = Posterior.load(DATA / "format_2_outputs.npz")
    controller = posterior.controller()
    found = [
        *posterior.promises.values(),
        posterior.promise_share,
        posterior.bound,
        posterior.running_bound,
    ]
    assert found == pytest.approx([0.0097161888, 0.53955981, 0.7, 3.8872852, 24.868453])
    commands = [controller.step([y])[0] for y in (0.01, 0.02, 0.0)]
    assert commands == pytest.approx([-0.50064645, -1.2723569, 0.2505653])


@pytest.mark.parametrize("name", ["history", "feedback", "disturbances", "A", "metadata"])
def test_any_edit_breaks_the_checksum(saved, name):
    arrays = dict(np.load(saved))
    if name == "metadata":
        arrays[name] = np.array(str(arrays[name]).replace('"rho": 0.08', '"rho": 0.8'))
    else:
        arrays[name].flat[0] += 1e-9
    np.savez(saved, **arrays)
    with pytest.raises(InputError, match="edited or damaged"):
        Posterior.load(saved)


def scale(name, factor):
    def edit(metadata, arrays):
        group = next(g for g in (arrays, metadata, metadata["problem"]) if name in g)
        group[name] = group[name] * factor

    return edit


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (scale("bound", 0.999), "states a bound"),
        (scale("running_bound", 0.999), "states a running_bound"),
        (scale("rho", 2), "states a bound"),
        (scale("history", 1.01), "states a bound"),
        (scale("disturbances", 0.99), "states a bound"),
        (scale("disturbances", 2), "contradict the declared noise"),
        (scale("feedback", -1), "unstable when its episodes are repeated"),
        (scale("feedback", 1e300), "overflows"),
        (scale("feedback", np.nan), "NaN"),
        (lambda m, a: a["history"].__setitem__((0, 0, -1), 1e-9), "before they happen"),
        (lambda m, a: a.update(history=a["history"][1:]), "has shape"),
        (lambda m, a: a.pop("feedback"), "damaged"),
        (lambda m, a: m.update(candidate="best"), "unknown candidate"),
        (lambda m, a: m.update(problem=None), "damaged"),
        (lambda m, a: m["problem"].update(noise="any"), "no size for the noise"),
        (lambda m, a: m["problem"].update(horizon=1000, delay=100), "over the limit"),
    ],
)
def test_an_edit_under_a_fresh_checksum_fails_the_recomputation(saved, edit, cause):
    metadata, arrays = load_archive(saved, "posterior", 2)
    edit(metadata, arrays)
    save_archive(saved, "posterior", 2, metadata, arrays)
    with pytest.raises(InputError, match=cause):
        Posterior.load(saved)


def test_damaged_bytes_are_refused_or_harmless(posterior, saved, rng):
    whole = saved.read_bytes()
    for place in [*rng.integers(0, len(whole), 60), *range(len(whole) - 400, len(whole), 5)]:
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            saved.write_bytes(damaged)
            try:
                assert Posterior.load(saved).summary() == posterior.summary()
            except InputError as error:
                assert str(saved) in str(error)


def test_a_failed_save_leaves_the_previous_file_whole(posterior, saved, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        posterior.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_verifying_needs_no_optimiser_and_refuses_a_huge_file_under_a_memory_cap(saved):
    huge = saved.with_name("huge.npz")
    with (
        zipfile.ZipFile(huge, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("disturbances.npy", "w") as member,
    ):
        for _ in range(33):
            member.write(bytes(2**24))
    program = f"""
import resource, sys
from ct_adapt.cli import main
assert main(["verify", {str(saved)!r}]) == 0
assert not {{"scipy", "numba", "ct_adapt.sls.synthesis"}} & set(sys.modules)
resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28))
sys.exit(main(["verify", {str(huge)!r}]))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 1
    assert "over the limit of 512 MiB" in result.stderr and "Traceback" not in result.stderr
