"""How often the bounds are below the truth, over resampled training sets at (4, 2, 20)."""

import numpy as np
from scipy.signal import dimpulse, lfilter, oaconvolve

from benchmarks.markdown import print_table
from ct_adapt import InputError
from ct_adapt.sls.certifier import certify_split, leaving_out
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.recorded import Segment, split_recording
from rigs.certificates import chains as plants
from rigs.certificates.bounds import SIZE, TRIALS, prior_centred_on_the_data, violations


def recording_violations(numerator, denominator, samples=20_000, trials=TRIALS):
    """Do as `violations` for unbroken recordings of filtered white noise, of undeclared size."""
    rng, counts = np.random.default_rng(1), np.zeros(3, int)
    problem = leaving_out(plants.reference(*SIZE, rho=0.0, noise="gaussian"))
    nx, _, horizon = SIZE

    def disturbances(count):
        return lfilter(numerator, denominator, plants.STD * rng.normal(size=(count, nx)), axis=0)

    truth = np.pad(disturbances(5000 * horizon).reshape(5000, -1), ((0, 0), (nx, 0)))
    feedback = Parametrisation(problem).gains().feedback[0]
    loop = (problem.A - problem.B @ feedback, np.eye(nx), np.eye(nx), np.zeros((nx, nx)))
    responses = np.array(dimpulse((*loop, 1), n=400)[1])  # (disturbance, lag, state)
    for _ in range(trials):
        pushes = disturbances(samples).T[..., None]
        x = oaconvolve(pushes, responses, axes=1).sum(axis=0)[:samples]
        try:
            spent, rows, _ = split_recording(problem, [Segment(x, -x @ feedback.T)])
            posterior = certify_split(problem, spent, rows, "structured")
        except InputError:
            counts[2] += 1
            continue
        counts[0] += posterior.bound < plants.worst_case(problem, posterior.gains, truth)
        counts[1] += posterior.running_bound < plants.running_worst_case(
            problem, posterior.gains, truth
        )
    return counts.tolist()


def settings():
    for draw in (plants.gaussian, plants.bounded, plants.gusty, plants.wind):
        problem = plants.declared(draw, plants.reference(*SIZE, rho=0.0))
        kind = problem.noise.kind
        yield draw.__name__, kind, 0, *violations(draw, problem)
        yield draw.__name__, kind, 0.08, *violations(draw, problem.replace(rho=0.08))
        estimated = problem.replace(noise={"kind": kind})
        yield draw.__name__, f"{kind}, size estimated", 0, *violations(draw, estimated)
    for name, *shape in (
        ("recording, sensor noise", [1, -1], [1]),
        ("recording, AR(1) at 0.9", [0.4], [1, -0.9]),
        ("recording, AR(1) at 0.99", [0.15], [1, -0.99]),
    ):
        yield name, "gaussian, size estimated", 0, *recording_violations(*shape)
    wrong = violations(plants.gaussian, plants.reference(*SIZE, rho=0.0), prior_centred_on_the_data)
    yield "gaussian", "the mistake: a prior centred on the data", 0, wrong[0], "", ""


if __name__ == "__main__":
    print_table(
        ["Disturbances", "`noise`", "ρ", "`bound` false", "`running_bound` false", "Refused"],
        settings(),
    )
