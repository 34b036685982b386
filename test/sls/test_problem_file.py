"""Problem files as people write them."""

from pathlib import Path

import numpy as np
import pytest

from ct_adapt import InputError, Problem, certify
from rigs.certificates import chains as plants

CLEAN = (Path(__file__).parents[2] / "config" / "lti_problem.yaml").read_text()


def load(tmp_path, old, new):
    assert old in CLEAN
    (tmp_path / "p.yaml").write_text(CLEAN.replace(old, new), encoding="utf-8")
    return Problem.load(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[[0.0], [1.0]]", "[0, 1]"),
        ("[[1.0, 0.1], [0.0, 1.0]]", "[1, 1e-1, 0, 1]"),
        ("[[1.0, 0.0], [0.0, 0.1]]", "[1, .1]"),
        ("[[0.01]]", "1e-2"),
        ("horizon: 10", "Horizon: 10.0"),
        ("delta: 0.05\n", ""),
        ("kind: gaussian, std: 0.02", "STD: 2e-2"),
        ("gaussian", "Gaussian"),
        ("\n", "\r\n"),
    ],
)
def test_other_spellings_mean_the_same(tmp_path, old, new):
    np.testing.assert_equal(load(tmp_path, old, new).to_mapping(), plants.reference().to_mapping())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rho:", "roh:", "did you mean 'rho'"),
        ("rho: 0.08", "rho: -1", "rho must be ≥ 0"),
        ("rho: 0.08", "rho: 0,08", "finite number"),
        ("rho: 0.08", "rho: 0.08\nRho: 0", "given twice"),
        ("delta: 0.05", "delta: 0.95", "delta must be"),
        ("dt: 0.1\n", "", "dt is missing"),
        ("horizon: 10", "horizon: 1000000000", "horizon must be"),
        ("horizon: 10", "horizon: 999\ndelay: 100", "over the limit"),
        ("[[0.0], [1.0]]", "[[0.0, 1.0]]", "B has shape"),
        ("[[0.0], [1.0]]", "[[.nan], [1.0]]", "B holds a NaN"),
        ("[0.0, 1.0]]\nB", "[0.0]]\nB", "equal length"),
        ("[[0.01]]", "0", "R must be positive definite"),
        ("[0.0, 0.1]]", "[0.0, -0.1]]", "Q must be positive semidefinite"),
        ("[0.0, 0.1]]", "[0.5, 0.1]]", "Q must be symmetric"),
        ("std: 0.02", "radius: 1", "takes std or covariance, not radius"),
        ("std: 0.02", "covariance: [[1, 0], [0, 1]]", r"whole row .* expected \(22, 22\)"),
        ("gaussian", "normal", "unknown kind"),
        ("dt: 0.1", "dt: 0.1\nstates: [a]", "names 1 signals"),
        ("dt: 0.1", "dt: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, old, new)


def test_a_saved_problem_reads_back(tmp_path):
    problem = plants.reference(
        delay=2,
        terminal=[2, 3],
        noise={"covariance": 0.1},
        states=["a: b", "yes"],
        model_error={"A": 1e-7},
    )
    problem.save(tmp_path / "p.yaml", "one\nrho: 7")
    np.testing.assert_equal(Problem.load(tmp_path / "p.yaml").to_mapping(), problem.to_mapping())


def test_a_certified_problem_cannot_be_changed(posterior):
    with pytest.raises(AttributeError, match="replace"):
        posterior.problem.rho = 1.0
    for array in (posterior.problem.A, posterior.gains.history, posterior.disturbances):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_fuzzed_entries_are_refused_or_certified(rng):
    values = [
        None,
        True,
        "x",
        "",
        -1,
        0,
        1,
        2.5,
        1e-11,
        1e11,
        10**400,
        np.inf,
        [],
        {},
        [[]],
        [None],
    ]
    values += [
        [1, 2],
        [[1, 2], [3]],
        [[1e11, 0], [0, 1]],
        [[[1]]],
        {"A": 1},
        {"kind": None},
        {1: 2},
    ]
    entries, certified = plants.reference().to_mapping(), 0
    rows = plants.gaussian(rng, plants.reference(), 40)
    for name in entries:
        for value in values:
            try:
                posterior = certify(Problem.from_mapping(entries | {name: value}), rows)
            except InputError:
                continue
            assert np.isfinite(posterior.running_bound) and posterior.spectral_radius < 1
            certified += 1
    assert certified > 20
