"""Time and memory of certification beside its peers, and of each feature by API and command."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_table
from ct_adapt import Posterior, certify
from ct_adapt.sls.certifier import certify_recording
from ct_adapt.sls.identification import identify
from ct_adapt.sls.paper_fit import fit_paper
from ct_adapt.sls.recorded import Segment
from rigs.certificates import chains as plants
from rigs.certificates.optimum import solve_with_cvxpy

PEER_MEMORY = 3 * 2**30
PEER_PATIENCE = 60  # times our own time, and at least ten seconds


METHODS = {
    "structured": lambda problem, rows: certify(problem, rows, "structured"),
    "paper": fit_paper,
    "cvxpy": lambda problem, rows: solve_with_cvxpy(problem),
}


def seconds(work, at_least=0.3):
    """The least time of some runs."""
    times = []
    while sum(times) < at_least:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(method, size, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY, PEER_MEMORY))
    rng = np.random.default_rng(0)
    small, problem = plants.reference(horizon=3), plants.reference(*size)
    METHODS[method](small, plants.gaussian(rng, small, 8))  # imports are not timed
    rows = plants.gaussian(rng, problem, 256)
    pipe.send("ready")
    try:
        elapsed = seconds(lambda: METHODS[method](problem, rows))
    except MemoryError:
        return
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    pipe.send((elapsed, int(peak) / 1024))


def in_a_process(method, size, patience=None):
    """Return the seconds and the peak MB, or why there are none."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=measure, args=(method, size, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        return ours.recv() if ours.poll(patience) else "time"
    except EOFError:
        return "memory"
    finally:
        process.kill()
        process.join()


def beside_peers():
    for size in plants.REFERENCE_SIZES:
        ours, megabytes = in_a_process("structured", size)
        patience, cells = max(PEER_PATIENCE * ours, 10), []
        for peer in ("paper", "cvxpy"):
            result = in_a_process(peer, size, patience)
            if result == "time":
                cells.append(f"over {patience:.0f} s (over {patience / ours:.0f}×)")
            elif result == "memory":
                cells.append(f"failed under a cap of {PEER_MEMORY >> 30} GB")
            else:
                cells.append(f"{result[0]:.2g} s ({result[0] / ours:.0f}×)")
        yield size, f"{ours:.2g} s", f"{megabytes:.0f} MB", *cells


def growth():
    for size in ((4, 2, 50), (4, 2, 100), (4, 2, 200), (12, 4, 100), (12, 4, 200)):
        elapsed, megabytes = in_a_process("structured", size)
        yield size, f"{elapsed:.3g} s", f"{megabytes:.0f} MB"


def command_seconds(*arguments):
    command = [sys.executable, "-m", "ct_adapt", *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def features(folder, size, samples):
    """Return each feature's time through the API and the command."""
    from ct_adapt.reports.certificate import add_certificate  # kept out of the peak memory above
    from ct_adapt.reports.page import Page

    rng, problem = np.random.default_rng(1), plants.reference(*size, rho=0.02)
    rows = plants.gaussian(rng, problem, 256)
    posterior = certify(problem, rows)
    pushes = plants.STD * rng.normal(size=(samples, problem.state_size))
    dither = plants.STD * rng.normal(size=(samples, problem.command_size))
    pushes += dither @ problem.B.T
    x, u = map(np.array, zip(*plants.closed_loop(posterior, pushes), strict=True))
    u += dither
    names = [[f"{letter}{i}" for i in range(n)] for letter, n in zip("xu", size, strict=False)]
    yaml, npy, csv, npz = (folder / name for name in ("p.yaml", "w.npy", "r.csv", "p.npz"))
    table = np.column_stack([problem.dt * np.arange(samples), x, u])
    np.savetxt(csv, table, "%.8g", ",", header=",".join(["t", *names[0], *names[1]]), comments="")
    np.save(npy, rows)
    problem.save(yaml)
    posterior.save(npz)
    controller, monitor, stretches = posterior.controller(), posterior.monitor(), [Segment(x, u)]
    signals = ["--states", ",".join(names[0]), "--commands", ",".join(names[1]), "--force"]

    def from_recording():
        certify_recording(problem, x, u)

    timed = {
        "certify, 256 rows": (lambda: certify(problem, rows), "certify", yaml, npy),
        "certify, a recording": (from_recording, "certify", yaml, csv),
        "identify": (lambda: identify(stretches, horizon=20, dt=0.1), "identify", csv, *signals),
        "monitor, a recording": (
            lambda: list(map(monitor.step, x, u)),
            "replay",
            csv,
            "--posterior",
            npz,
        ),
    }
    cells = {}
    for name, (work, *arguments) in timed.items():
        by_command = command_seconds(*arguments, "--out", folder / f"{arguments[0]}{size[0]}")
        cells[name] = f"{1e3 * seconds(work):.0f} ms", f"{by_command:.2f} s"
    loading = seconds(lambda: Posterior.load(npz))
    cells["verify"] = f"{1e3 * loading:.0f} ms", f"{command_seconds('verify', npz):.2f} s"
    reporting = seconds(lambda: add_certificate(Page(""), posterior))
    by_command = command_seconds("verify", npz, "--report", folder / "report.html")
    cells["the report"] = f"{1e3 * reporting:.0f} ms", f"{by_command:.2f} s"
    for name, step, columns in (
        ("controller", controller.step, [x]),
        ("monitor", monitor.step, [x, u]),
    ):
        lists = [list(column[:3000]) for column in columns]
        mean = seconds(lambda: list(map(step, *lists))) / 3000  # noqa: B023
        cells[f"`{name}.step`, mean"] = f"{1e6 * mean:.1f} µs", ""
    return cells


def main():
    print_table(
        ["(nx, nu, T)", "`structured`", "Its peak memory", "Paper's method", "cvxpy with SCS"],
        beside_peers(),
    )
    print_table(["(nx, nu, T)", "Time", "Peak memory"], growth())
    with tempfile.TemporaryDirectory() as folder:
        small, large = (
            features(Path(folder), (2, 1, 15), 5000),
            features(Path(folder), (8, 4, 40), 100_000),
        )
    print_table(
        ["Feature", "Small, API", "Small, command", "Large, API", "Large, command"],
        ((name, *small[name], *large[name]) for name in small),
    )


if __name__ == "__main__":
    main()
