"""The cases and figures of Elkins and Fahimi (arXiv 2402.00761)."""

from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import maximum_filter1d

from ct_adapt import Predictor
from ct_adapt.plants.van_der_pol import VanDerPolSettings, simulate
from rigs.adaptation.runs import SKIPPED
from rigs.adaptation.simulated import paper_network

PAPER = {"step": "explicit", "k1": 50.0, "k2": 1.0}
CASES = {"I": (32.0, 0.0), "II.a": (1.0, 10.0), "II.b": (None, 10.0)}  # γ, and the error in θ̇


class Result(NamedTuple):
    """A value for each sample. `perturbation` is ‖Γ − Γ̂‖, and `rate_error` is ‖ẋ − ẋ̂‖."""

    t: np.ndarray
    truth: np.ndarray
    frozen: np.ndarray
    adapted: np.ndarray
    perturbation: np.ndarray
    rate_error: np.ndarray

    @property
    def error(self):
        return self.adapted - self.truth


@cache
def oscillator(epsilon, duration):
    return simulate(VanDerPolSettings(epsilon=epsilon), duration)


def gradient(network, x):
    """Return ∂y/∂x of a ReLU network."""
    jacobian = np.eye(len(x))
    hidden = np.split(network.units(x), np.cumsum(network.sizes)[:-1])[1:-1]
    for weight, units in zip(network.weights, hidden, strict=False):
        jacobian = (units > 0.0)[:, None] * (weight @ jacobian)
    direct = 0.0 if network.readout is None else network.readout[0, : len(x)]
    return (network.weights[-1] @ jacobian)[0] + direct


def run_case(network, wobble=0.0, duration=30.0, settings=PAPER, with_perturbation=False):
    """Adapt at ε = 1.5, given ẋ̂ = [the previous ŷ, z + wobble·sin(20πt)]."""
    t, states, rates = oscillator(1.5, duration)
    predictor, given = Predictor(network, law="sta", **settings), rates.copy()
    given[:, 1] += wobble * np.sin(20 * np.pi * t)
    adapted, perturbation = np.zeros((2, len(t)))
    for k, stamp in enumerate(t.tolist()):
        given[k, 0] = adapted[k - 1] if k else network(states[0])[0]
        adapted[k] = predictor.predict(stamp, states[k], given[k])[0]
        if with_perturbation:
            slopes = gradient(predictor.adapted_network(), states[k])
            perturbation[k] = abs(slopes @ (rates[k] - given[k]))
        predictor.update(stamp, rates[k, :1])
    rate_error = np.linalg.norm(rates - given, axis=1)
    return Result(t, rates[:, 0], network(states)[:, 0], adapted, perturbation, rate_error)


def rmse(error):
    return float(np.sqrt(np.mean(error[SKIPPED:] ** 2)))


def chatter(error):
    """Return the amplitude of the part of the error that changes sign on every sample."""
    return rmse(np.diff(error, 2)) / 4


def draw(path, t, panels, label):
    """Save one panel for each title, with its named lines."""
    figure = Figure(figsize=(7.5, 0.9 + 1.7 * len(panels)), dpi=90, layout="constrained")
    all_axes = figure.subplots(len(panels), sharex=True, sharey=True, squeeze=False)[:, 0]
    styles = {
        "System": {"color": "0.65", "linewidth": 3},
        "Bound, γ = 1": {"color": "C3", "ls": ":"},
    }
    for axes, (title, lines) in zip(all_axes, panels.items(), strict=True):
        for name, values in lines.items():
            axes.plot(t, values, label=name, **styles.get(name, {"linewidth": 0.9}))
        axes.set(title=title, ylabel=label)
        if len(lines) > 1:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set_xlabel("t (s)")
    figure.savefig(path)


def draw_figures(folder, results):
    first, (t, states, rates) = results["I"], oscillator(1.0, 30.0)
    nominal = {"System": rates[:, 0], "Network": paper_network(0)(states)[:, 0]}
    adapted = {f"Case {n}": {"System": r.truth, "Network": r.adapted} for n, r in results.items()}
    bound = CASES["II.a"][0] * results["II.a"].rate_error
    perturbations = {
        f"Case {n}": {
            "‖Γ − Γ̂‖": results[n].perturbation,
            "Bound, γ = 1": maximum_filter1d(bound, 10),
        }
        for n in ("II.a", "II.b")
    }
    figures = {
        1: ({"Nominal system, ε = 1": nominal}, "ż"),
        2: ({"Frozen, ε = 1.5": {"System": first.truth, "Network": first.frozen}}, "ż"),
        3: ({"Adapted, ε = 1.5": adapted["Case I"]}, "ż"),
        5: (adapted, "ż"),
        6: ({f"Case {n}": {"Error": r.error} for n, r in results.items()}, "ŷ − ż"),
        7: (perturbations, "Perturbation"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for number, (panels, label) in figures.items():
        draw(folder / f"paper_adaptation_{number}.png", t, panels, label)
