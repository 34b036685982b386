"""What the outlier gate is shown of a predictor's inputs and labels, whichever law it holds.

For an input, that is its distance from both the latest input and the middle of the training inputs.
For a label, it is the step of the frozen network's residual r = y − f₀(x).
"""

from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.network.model import Network
from ct_adapt.samples import gate as gates
from ct_adapt.samples.gate import Channels, Verdict

# Check a change with `python -m benchmarks.adaptation --only van_der_pol recordings day`.
_INPUT_WIDTH = 10.0  # spans
_INPUT_PATIENCE = 10.0  # wild inputs in a row, after which they are taken as real
_SPAN_DECAY = 1e-3  # per sample, of a span that has grown
_LABEL_WIDTH = 8.0  # RMS steps
_LEAST_LABEL_STEP = 1e-3  # of the target's scale, so that a silent signal does not close the gate
_LEAST_STATE_STEP = 0.5  # likewise, for a forward model: its law tells spikes from new motions
_LEAP = 10.0  # of the target's scale


class InputGate(NamedTuple):
    """Per raw signal: its latest accepted value, and a span that grows with what is seen."""

    channels: Channels
    latest: Array
    centre: Array
    least_span: Array
    span: Array


def input_gate(network: Network, typical: Array) -> InputGate:
    """Return a gate that starts from the typical inputs."""
    raw = typical[:, : len(network.inputs)]
    centre, span = raw.mean(axis=0), np.ptp(raw, axis=0)
    span = np.where(span > 0.0, np.maximum(span, 0.1 * np.abs(centre)), 1.0 + np.abs(centre))
    channels = np.zeros(len(span), gates.CHANNEL)
    if network.training_inputs is None:  # the typical inputs are a guess, so the first input passes
        channels["holds"] = _INPUT_PATIENCE
    return InputGate(channels, centre.copy(), centre, span, span.copy())


@inner(lean=True)
def admit_input(gate: InputGate, x: Array) -> bool:
    """Return True if this finite input is believed, and then take it in."""
    is_believed = True
    for i in range(x.size):
        distance = min(abs(x[i] - gate.latest[i]), abs(x[i] - gate.centre[i]))
        tolerance = _INPUT_WIDTH * gate.span[i]
        verdict = gates.judge(gate.channels[i], distance, tolerance, 0.0, _INPUT_PATIENCE)
        is_believed &= verdict != Verdict.HELD
    if is_believed:
        for i in range(x.size):
            gates.release(gate.channels[i])
            gate.latest[i] = x[i]
            reach = max(abs(x[i] - gate.centre[i]), gate.least_span[i])
            gate.span[i] = max(reach, gate.span[i] * (1.0 - _SPAN_DECAY))
    return is_believed


class LabelGate(NamedTuple):
    """Per target: its standard deviation, and the latest accepted residual with its tick."""

    channels: Channels
    scale: Array
    residual: Array
    tick: Array
    leap: Array  # the latest accepted step if it was a jump of many standard deviations, or else 0


def label_gate(scale: Array, is_forward: bool = False) -> LabelGate:
    """Return a gate for targets of about this standard deviation."""
    least_step = _LEAST_STATE_STEP if is_forward else _LEAST_LABEL_STEP
    channels = gates.new_channels(least_step * scale, _LABEL_WIDTH, scale)
    residual, tick, leap = np.zeros((3, len(scale)))
    return LabelGate(channels, scale.copy(), residual, tick - np.inf, leap)


@inner(lean=True)
def admit_label(gate: LabelGate, target: int, tick: float, residual: float) -> bool:
    """Return True if this residual is believed, and then take it in."""
    step, ticks = residual - gate.residual[target], abs(tick - gate.tick[target])
    verdict = gates.judge_step(gate.channels[target], step, ticks)
    if verdict == Verdict.HELD:
        return False
    gates.accept_step(gate.channels[target], step, ticks)
    is_leap = verdict == Verdict.CONFIRMED and abs(step) > _LEAP * gate.scale[target]
    gate.residual[target], gate.tick[target] = residual, tick
    gate.leap[target] = step if is_leap else 0.0
    return True
