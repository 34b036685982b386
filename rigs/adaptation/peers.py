"""The peers, each with the grid that it is tuned over, and all behind our outlier gate.

They are compiled, so that wide grids are affordable; test/adaptation/test_peers.py checks them
against padasip, filterpy and torch. Those that learn work on the frozen network's residual, in
standard deviations of the training labels.
"""

from itertools import product

import numpy as np
from numba import njit

from ct_adapt.adaptation.laws.sta import implicit_step
from ct_adapt.adaptation.outliers import admit_label, label_gate

compiled = njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@njit
def _gate(gate, ticks, residuals):
    for k in range(len(residuals)):
        for j, residual in enumerate(residuals[k]):
            if not (np.isfinite(residual) and admit_label(gate, j, ticks[k], residual)):
                residuals[k, j] = np.nan


class Signals:
    """A run as the peers see it: residuals that are NaN where the gate refused them."""

    def __init__(self, run):
        network = run.network
        self.run, self.scale = run, network.target_std
        residuals = run.labels - run.frozen
        _gate(label_gate(self.scale), run.t / run.period, residuals)
        self.residuals, self.frozen = residuals / self.scale, run.frozen / self.scale
        self.labels = self.residuals + self.frozen
        hidden = run.units[:, -sum(network.sizes[-2:]) : -network.sizes[-1]]
        self.mean, self.spread = network.training_inputs.mean(0), network.training_inputs.std(0)
        self.x = (run.units[:, : network.sizes[0]] - self.mean) / self.spread
        # A network's last layer also takes its inputs, if it was trained with a read-out of them.
        direct = [] if network.readout is None else [self.x]
        self.hidden = np.column_stack([hidden, *direct, np.ones(len(hidden))])

    def output(self, residuals):
        return self.run.frozen + residuals * self.scale


@compiled
def linear_filter(features, targets, delay, p0, forgetting, q, decay):
    """Predict with θ, then take the label of `delay` samples ago: RLS, or a Kalman filter.

    θ ← decay·θ and P ← decay²·P/forgetting + q·I before each label, whose noise is 1.
    """
    size = features.shape[1]
    theta, p, v = np.zeros((targets.shape[1], size)), p0 * np.eye(size), np.zeros(size)
    predictions = np.zeros(targets.shape)
    for k in range(len(targets)):
        predictions[k] = theta @ features[k]
        if k < delay or np.isnan(targets[k - delay]).all():
            continue
        g, total = features[k - delay], 1.0
        for i in range(size):
            p[i, i] += q * forgetting / decay**2
            row = 0.0
            for j in range(size):
                p[i, j] *= decay**2 / forgetting
                row += p[i, j] * g[j]
            v[i] = row
            total += row * g[i]
        theta *= decay
        for j, error in enumerate(targets[k - delay] - theta @ g):
            theta[j] += v * (0.0 if np.isnan(error) else error / total)
        v /= np.sqrt(total)
        for i in range(size):
            for j in range(size):
                p[i, j] -= v[i] * v[j]
    return predictions


@compiled
def gradient_filter(features, targets, delay, rate, normalised):
    """Last-layer SGD on ½e², or NLMS."""
    theta, predictions = np.zeros((targets.shape[1], features.shape[1])), np.zeros(targets.shape)
    for k in range(len(targets)):
        predictions[k] = theta @ features[k]
        if k >= delay:
            g = features[k - delay]
            step = rate / (1e-3 + g @ g) if normalised else rate
            for j, error in enumerate(targets[k - delay] - theta @ g):
                theta[j] += g * (0.0 if np.isnan(error) else step * error)
    return predictions


@compiled
def tracker(targets, delay, a, b, lead, is_twisting):
    """Track a level and a slope, and look `lead` times the label's age ahead.

    With gains (a, b) it is an implicit super-twisting differentiator, or else Holt's smoother.
    """
    predictions = np.zeros(targets.shape)
    for j in range(targets.shape[1]):
        level = slope = 0.0
        newest = -1
        for k in range(len(targets)):
            predictions[k, j] = level + lead * slope * min(k - newest, delay + 1)
            if k >= delay and not np.isnan(targets[k - delay, j]):
                is_consecutive = newest == k - delay - 1
                level += slope * is_consecutive
                error, newest = level - targets[k - delay, j], k - delay
                change, sign = implicit_step(error, a, b) if is_twisting else (-a * error, error)
                level, slope = level + change, slope - b * sign * is_consecutive
    return predictions


@compiled
def _relu_units(layers, x):
    units = [x]
    for i, layer in enumerate(layers):
        value = layer @ np.append(units[-1], 1.0)
        units.append(np.maximum(value, 0.0) if i < len(layers) - 1 else value)
    return units


@compiled
def backpropagation(layers, x, labels, delay, rate, is_adam):
    """One step of SGD or Adam on ½‖e‖² for each label; a layer is [W, b], of a ReLU network."""
    first, second = [0.0 * layer for layer in layers], [0.0 * layer for layer in layers]
    predictions, steps = np.zeros(labels.shape), 0
    for k in range(len(x)):
        predictions[k] = _relu_units(layers, x[k])[-1]
        if k < delay or np.isnan(labels[k - delay]).all():
            continue
        units, steps = _relu_units(layers, x[k - delay]), steps + 1
        back = np.where(np.isnan(labels[k - delay]), 0.0, units[-1] - labels[k - delay])
        unbias_1, unbias_2 = 1 / (1 - 0.9**steps), 1 / (1 - 0.999**steps)
        for i in range(len(layers) - 1, -1, -1):
            layer, m, v, inputs = layers[i], first[i], second[i], np.append(units[i], 1.0)
            further = (back @ layer)[:-1] * (units[i] > 0.0)
            for row in range(len(layer)):
                for j in range(inputs.size):
                    step = back[row] * inputs[j]
                    if is_adam:
                        m[row, j] += 0.1 * (step - m[row, j]) + 1e-30  # no slow subnormals
                        v[row, j] += 0.001 * (step * step - v[row, j])
                        step = unbias_1 * m[row, j] / (np.sqrt(unbias_2 * v[row, j]) + 1e-8)
                    layer[row, j] -= rate * step
            back = further
    return predictions


def whole_network(signals, delay, rate, is_adam):
    """Backpropagate with standardised inputs and targets, as the network was trained."""
    network = signals.run.network
    layers = [np.column_stack(pair) for pair in zip(network.weights, network.biases, strict=True)]
    layers[0][:, -1] += layers[0][:, :-1] @ signals.mean
    layers[0][:, :-1] *= signals.spread
    layers[-1] /= signals.scale[:, None]
    direct = 0.0
    if network.readout is not None:
        direct = signals.run.units[:, : -network.sizes[-1]] @ network.readout.T / signals.scale
    labels = signals.labels - direct
    outputs = backpropagation(tuple(layers), signals.x, labels, delay, rate, is_adam)
    return (outputs + direct) * signals.scale


def arx(signals, delay, lags, p0, forgetting):
    """RLS on the newest labels, the network's outputs for them, and its present output."""
    kept = np.flatnonzero(np.isfinite(signals.labels).all(axis=1))
    newest = np.searchsorted(kept, np.arange(len(signals.labels)) - delay) - 1
    past = np.column_stack([signals.residuals, signals.frozen])[kept]
    past = np.vstack([np.zeros((lags, past.shape[1])), past])
    columns = [past[newest + lags - lag] for lag in range(lags)]
    features = np.column_stack([*columns, signals.frozen, np.ones(len(newest))])
    return signals.output(
        linear_filter(features, signals.residuals, delay, p0, forgetting, 0.0, 1.0)
    )


def last_layer_filter(signals, delay, p0, forgetting=1.0, q=0.0, decay=1.0):
    return signals.output(
        linear_filter(signals.hidden, signals.residuals, delay, p0, forgetting, q, decay)
    )


def last_layer_gradient(signals, delay, rate, normalised):
    return signals.output(
        gradient_filter(signals.hidden, signals.residuals, delay, rate, normalised)
    )


def paper_law(signals, delay, a, b):
    """The explicit law, with k₁·dt = a and k₂·dt² = b in standard deviations."""
    scale, dt = signals.scale.mean(), signals.run.period
    gains = {"k1": a * scale**0.5 / dt, "k2": b * scale / dt**2}
    return signals.run.predict(delay, law="sta", step="explicit", **gains)


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def decades(first, last, per_decade=1):
    return np.logspace(first, last, round((last - first) * per_decade) + 1).tolist()


FORGETTING = (0.9, 0.95, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9997, 1.0)
PEERS = {
    "Frozen": (lambda s, delay: s.run.frozen, [{}]),
    "Last label": (lambda s, delay: tracker(s.labels, delay, 1.0, 0.0, 0.0, False) * s.scale, [{}]),
    "Extrapolation": (
        lambda s, delay, a, b, lead: tracker(s.labels, delay, a, a * b, lead, False) * s.scale,
        grid(a=(0.03, 0.1, 0.3, 0.5, 0.7, 1.0), b=decades(-3, 0, 2), lead=(0.5, 1.0)),
    ),
    "Smoothed residual": (
        lambda s, delay, a: s.output(tracker(s.residuals, delay, a, 0.0, 0.0, False)),
        grid(a=decades(-3.5, 0, 4)),
    ),
    "Paper's law": (paper_law, grid(a=decades(-2.5, 0, 2), b=decades(-8, -2, 0.5))),
    "Twisting tracker": (
        lambda s, delay, a, b, lead: s.output(tracker(s.residuals, delay, a, b, lead, True)),
        grid(a=decades(-3, 0.5, 2), b=decades(-7, -1), lead=(0.0, 1.0)),
    ),
    "NLMS": (last_layer_gradient, grid(rate=decades(-3.5, 0.25, 4), normalised=[True])),
    "SGD, last layer": (last_layer_gradient, grid(rate=decades(-5, 0, 3), normalised=[False])),
    "SGD, all layers": (whole_network, grid(rate=decades(-5, -0.5, 2), is_adam=[False])),
    "Adam, all layers": (whole_network, grid(rate=decades(-5.5, -1.5, 2), is_adam=[True])),
    "RLS": (last_layer_filter, grid(p0=decades(-3, 5), forgetting=FORGETTING)),
    "Kalman": (
        last_layer_filter,
        grid(p0=decades(-2, 4, 0.5), q=decades(-7, 2), decay=(0.99, 0.999, 1.0)),
    ),
    "ARX": (arx, grid(lags=(1, 2, 5, 10, 20), p0=decades(-2, 4, 0.5), forgetting=FORGETTING[2:])),
}


def tuned_rmse(case, names=PEERS):
    """Return each peer's RMSE on the test runs, with the settings that did best in tuning."""
    signals = {id(run): Signals(run) for run in (*case.tuning, *case.test)}

    def rmse(peer, settings, runs):
        return case.rmse(lambda run: peer(signals[id(run)], case.delay, **settings), runs)

    scores = {}
    for name in names:
        peer, candidates = PEERS[name]
        with np.errstate(all="ignore"):
            best = min(candidates, key=lambda settings: rmse(peer, settings, case.tuning))
            scores[name] = rmse(peer, best, case.test)
    return scores
