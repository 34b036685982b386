"""`ct-adapt certify` and `verify` on rows of disturbances, their report, and the docs' examples."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import Posterior, certify
from ct_adapt.reports.certificate import rho_figure
from ct_adapt.sls.certificate import Certificate
from ct_adapt.sls.statement import rounded_up
from rigs.certificates import chains as plants

ROOT = Path(__file__).parents[2]
HEADINGS = ["x0_0", "x0_1", *(f"w{k}_{i}" for k in range(10) for i in (0, 1))]


@pytest.fixture
def rows(command, rng):
    plants.reference().save("p.yaml")
    np.save("w.npy", rows := plants.gaussian(rng, plants.reference(), 40))
    return rows


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text,
        lambda text: ",".join(f"w{i}" for i in range(22)) + "\n" + text,
        lambda text: "\ufeffDisturbances\r\n\r\n" + text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", " "),
        lambda text: ",".join(["x0", "x1", *HEADINGS[2:]]) + "\n" + text,
        lambda text: ",".join(f"w{i}[{k}]" for k in range(11) for i in (1, 2)) + "\n" + text,
    ],
)
def test_csv_rows_give_the_bound_of_the_api(command, rows, rewrite):
    text = "\n".join(",".join(map(repr, row)) for row in rows.tolist())
    Path("w.csv").write_text(rewrite(text), encoding="utf-8")
    command("certify p.yaml w.csv --out p.npz")
    assert Posterior.load("p.npz").bound == certify(plants.reference(), rows).bound


@pytest.mark.parametrize(
    "order", [sorted(HEADINGS), HEADINGS[::-1], HEADINGS[:2] + HEADINGS[2::2] + HEADINGS[3::2]]
)
def test_headings_in_another_order_are_refused(command, rows, order):
    np.savetxt("w.csv", rows, delimiter=",", header=",".join(order))
    assert "reorder the columns" in command("certify p.yaml w.csv --out p.npz", fails=True)


def test_a_missing_number_is_located(command, rows):
    rows[4, 2] = np.nan
    np.savetxt("w.csv", rows)
    assert "episode 5 has no finite number in column 3" in command(
        "certify p.yaml w.csv --out p.npz", fails=True
    )


@pytest.mark.parametrize("method", ["structured", "paper"])
def test_certify_and_verify_print_the_same_parts_and_write_the_report(command, rows, method):
    printed = command(f"certify p.yaml w.npy --out p.npz --method {method}")
    posterior = Posterior.load("p.npz")
    assert f"at most {rounded_up(posterior.running_bound):g}," in " ".join(printed.split())
    assert all(f"{part:.4g}" in printed for part in posterior.parts[:3])
    assert ("KL" in printed) == (method == "paper")
    assert command("verify p.npz --report r.html").startswith(printed.rpartition("posterior:")[0])
    page = Path("r.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("With confidence 95%", "Delay margin", "<th>LQR", "<img"))


def test_the_plot_against_rho_shows_the_bounds_of_other_radii(rng):
    problem = plants.reference(model_error={"A": 0.002})
    posterior = certify(problem, plants.gaussian(rng, problem, 64))
    running, single = (
        plot.lines[0].get_xydata()[-1] for plot in rho_figure({"ours": posterior}).axes
    )
    at_twice = (
        problem.replace(rho=0.16),
        posterior.gains,
        posterior.disturbances,
        posterior.candidate,
    )
    expected = Posterior(Certificate(*at_twice), {})
    assert [*running, *single] == pytest.approx(
        [0.16, expected.running_bound, 0.16, expected.bound]
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("certify no.yaml w.npy --out o.npz", "no.yaml not found"),
        ("certify p.yaml no.npy --out o.npz", "no.npy not found"),
        ("certify w.npy p.yaml --out o.npz", "not valid YAML"),
        ("certify p.yaml w.npy --out w.npy", "write over the input"),
        ("certify p.yaml w.npy --out o.npz --report p.yaml", "write over the input"),
        ("certify p.yaml w.npy --out o.npz --report o.npz", "the same file"),
        ("certify p.yaml w.npy --out o.npz --method papr", "did you mean 'paper'"),
        ("certify p.yaml cut.npy --out o.npz", "cut.npy is damaged"),
        ("certify p.yaml objects.npy --out o.npz", "objects.npy is damaged or is no array"),
        ("certify p.yaml huge.npy --out o.npz", "over the limit"),
        ("certify p.yaml turned.npy --out o.npz", "expected (episodes, 22)"),
        ("verify w.npy", "not a ct_adapt posterior"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(command, rows, line, cause):
    Path("cut.npy").write_bytes(Path("w.npy").read_bytes()[:1000])
    np.save("objects.npy", np.array([{}]))
    np.save("turned.npy", rows.T)
    np.lib.format.open_memmap("huge.npy", "w+", shape=(10**7, 22))  # takes no room on the disk
    message = command(line, fails=True)
    assert cause in message and message.count("\n") == 1
    assert not Path("o.npz").exists() and np.array_equal(np.load("w.npy"), rows)


@pytest.mark.parametrize("page", ["certificate.md", "paper_certificate.md", "promises.md"])
def test_the_docs_examples_run(command, page):
    Path("config").mkdir()
    shutil.copy(ROOT / "config" / "lti_problem.yaml", "config")
    text, names, ran = (ROOT / "docs" / page).read_text(encoding="utf-8"), {}, 0
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        if "ros2 " in code:  # needs a running controller
            continue
        for line in re.findall(r"^ct-adapt (.*)", code.replace("\\\n", ""), re.MULTILINE):
            ran += bool(command(line))
    assert ran
    if page == "certificate.md":  # the scenario `lti` runs what that page's first command makes
        made, shipped = map(Posterior.load, ["posterior.npz", ROOT / "config" / "lti.npz"])
        assert shipped.promises == pytest.approx(made.promises) and shipped.promise_share == 0.99


def test_a_loop_that_settles_slowly_gets_advice_that_works(command, rng):
    """An inverted pendulum at 50 Hz, whose episodes are short for it."""
    A = np.eye(4) + 0.02 * np.array([[0, 1, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1], [0, 0, 21.6, 0]])
    problem = plants.reference(4, 1, 25).replace(A=A, B=[0, 0.02, 0, -0.04], Q=1, R=0.1)
    np.save("w.npy", plants.gaussian(rng, problem, 64))
    problem.save("p.yaml")
    problem.replace(terminal="lqr").save("lqr.yaml")
    assert "set terminal: lqr" in command("certify p.yaml w.npy --method structured --out p.npz")
    command("certify lqr.yaml w.npy --method structured --out lqr.npz")
    assert Posterior.load("lqr.npz").running_bound < Posterior.load("p.npz").running_bound / 2
