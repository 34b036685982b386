"""What every law shares: checking and keeping inputs, matching labels to them, and the band.

A law predicts between `take_input` and `issue`, and learns after `take_label`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation import ages, band, outliers, ranges, timeline
from ct_adapt.adaptation.vectors import are_numbers, copy
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, aligned, record
from ct_adapt.network.features import feature_step
from ct_adapt.network.kernels import Layout, forward, forward_with_rates
from ct_adapt.network.model import Network
from ct_adapt.network.physics import motion
from ct_adapt.network.physics.model import Evaluator, add_efforts, new_evaluator
from ct_adapt.samples import clock
from ct_adapt.samples.clock import Drop
from ct_adapt.samples.gate import TOO_LARGE

PREDICTED, FROZEN, BAND = range(3)  # rows of a prediction

# The names of the counts in `Stream.dropped`. An input's is at its `Drop`.
_BAD_LABEL, _WILD_LABEL, _NO_INPUT, _TWICE = range(len(Drop), len(Drop) + 4)
REASONS = {
    Drop.NOT_FINITE: "input not finite",
    Drop.OUTLIER: "input outlier",
    Drop.REPEATED_STAMP: "equal stamp",
    Drop.LATE_MESSAGE: "late input",
    _BAD_LABEL: "label not finite",
    _WILD_LABEL: "label outlier",
    _NO_INPUT: "label without input",
    _TWICE: "repeated label",
}


class Model(NamedTuple):
    """The packed frozen network, its feature filter, and its units at the latest input."""

    layout: Layout
    parameters: Array
    filter_times: Array
    filters: Array  # (2, rows, signals): the filter's state, and a copy to answer stray stamps
    fresh_filter: Array
    units: Array
    rates: Array  # of the units, while `status.has_rates`; empty if the law has no use for them


class Stream(NamedTuple):
    """The caller fills `x` to `y`. `latest` and `issued` hold predictions' three rows."""

    x: Array
    x_dot: Array  # NaN first if not given
    y: Array
    latest: Array
    issued: Array  # by slot
    labelled: NDArray[np.bool_]  # by slot and target
    dropped: NDArray[np.int64]
    status: Record
    model: Model
    arm: Evaluator  # of the model's physics; most models have no joints
    line: timeline.Timeline
    ages: ages.Ages
    known: ranges.TrainingRange
    input_gate: outliers.InputGate
    label_gate: outliers.LabelGate
    band: band.Band


def new_stream(network: Network, typical: Array, capacity: int, with_rates: bool) -> Stream:
    """Return a stream that keeps `capacity` inputs; `typical` is from `ranges.typical_inputs`."""
    targets, features = len(network.targets), network.features.stream()
    outputs = network.units(typical)[:, -targets:]
    scale = outputs.std(axis=0) if network.target_std is None else network.target_std
    scale = np.where(scale > 0.0, scale, 1.0)
    filters, units = np.stack([features.state] * 2), np.zeros(sum(network.sizes))
    # The derivatives of differences and smoothed copies are not known from ẋ.
    rates = np.zeros(units.size if with_rates and network.sizes[0] == len(network.inputs) else 0)
    layout, parameters = network.packed()
    parameters, units, rates = map(aligned, (parameters, units, rates))
    return Stream(
        x=np.zeros(len(network.inputs)),
        x_dot=np.full(len(network.inputs), np.nan),
        y=np.zeros(targets),
        latest=np.stack([outputs.mean(axis=0), outputs.mean(axis=0), 1.645 * scale]),
        issued=np.zeros((capacity + 1, 3, targets)),
        labelled=np.zeros((capacity + 1, targets), dtype=np.bool_),
        dropped=np.zeros(max(REASONS) + 1, dtype=np.int64),
        status=record(learning=True, out_of_range=False, has_rates=False),
        model=Model(layout, parameters, features.times, filters, features.state, units, rates),
        arm=new_evaluator(network.physics),
        line=timeline.new_timeline(capacity),
        ages=ages.new_ages(capacity + 1, targets),
        known=ranges.training_range(network.training_inputs, network.sizes[0]),
        input_gate=outliers.input_gate(network, typical),
        label_gate=outliers.label_gate(scale, network.is_forward),
        band=band.new_band(scale),
    )


@inner(lean=True)
def restart(stream: Stream) -> None:
    """Begin a new run, at any stamp."""
    clock.restart(stream.line.clock)
    _forget_inputs(stream)


@inner(lean=True)
def _forget_inputs(stream: Stream) -> None:
    """Forget the inputs that wait for labels, and the feature filter's past."""
    stream.line.kept.first = stream.line.kept.count
    copy(stream.model.fresh_filter, stream.model.filters[0])
    motion.forget(stream.arm.motions[0])


@inner(lean=True)
def take_input(stream: Stream, t: float) -> int:
    """Run the frozen network on `stream.x` and return its slot, or -1 if it is refused."""
    model, line, period = stream.model, stream.line, stream.line.clock.period
    stream.status.out_of_range = True
    is_number = abs(t) < np.inf and are_numbers(stream.x)
    if not (is_number and outliers.admit_input(stream.input_gate, stream.x)):
        stream.dropped[Drop.OUTLIER.value if is_number else Drop.NOT_FINITE.value] += 1
        return -1
    drop = clock.advance(line.clock, t)
    is_kept = drop == Drop.NONE
    if is_kept and line.clock.jumped:
        _forget_inputs(stream)
    if not is_kept:
        copy(model.filters[0], model.filters[1])
    feature_step(model.filter_times, model.filters[0 if is_kept else 1], t, stream.x, model.units)
    stream.status.has_rates = model.rates.size > 0
    for i in range(stream.x.size):  # a rate that is NaN or wild is done without
        stream.status.has_rates &= abs(stream.x_dot[i]) * period < stream.input_gate.span[i]
    if stream.status.has_rates:
        copy(stream.x_dot, model.rates[: stream.x.size])
        forward_with_rates(model.layout, model.parameters, model.units, model.rates)
    else:
        forward(model.layout, model.parameters, model.units)
    outputs = model.units[model.units.size - stream.y.size :]
    is_sound = stream.arm.speeds.size == 0 or add_efforts(stream.arm, t, stream.x, is_kept, outputs)
    if not (is_sound and are_numbers(outputs)):
        stream.dropped[Drop.OUTLIER.value] += 1
        return -1
    if is_kept:
        slot = timeline.append(line)
    else:
        stream.dropped[drop.value] += 1
        slot = timeline.lend_spare(line, t)
    copy(outputs, stream.latest[FROZEN])
    stream.status.out_of_range = ranges.is_outside(stream.known, model.units)
    ages.note_input(stream.ages, slot, line.ticks[slot])
    stream.labelled[slot] = False
    return slot


@inner(lean=True)
def issue(stream: Stream, slot: int) -> None:
    """Add the band to the law's prediction, and keep both for when the label comes."""
    for target in range(stream.y.size):
        overdue = ages.overdue(stream.ages, slot, target)
        stream.latest[BAND, target] = band.half_width(stream.band, target, overdue)
    copy(stream.latest, stream.issued[slot])


@inner(lean=True)
def take_label(stream: Stream, t: float) -> int:
    """Score `stream.y`, and put NaN for each target that is refused.

    Return its input's number if the law is to learn from it, and otherwise -1.
    """
    number = timeline.find(stream.line, t)
    if number < 0:
        stream.dropped[_NO_INPUT] += 1
        return -1
    slot = timeline.slot_of(stream.line, number)
    issued, tick = stream.issued[slot], stream.line.ticks[slot]
    reason, is_any_usable = -1, False
    for target in range(stream.y.size):
        y, stream.y[target] = stream.y[target], np.nan
        residual = y - issued[FROZEN, target]
        if not abs(y) < TOO_LARGE:
            reason = max(reason, _BAD_LABEL)
        elif stream.labelled[slot, target]:
            reason = _TWICE
        elif not outliers.admit_label(stream.label_gate, target, tick, residual):
            reason = _WILD_LABEL
        else:
            stream.y[target], stream.labelled[slot, target], is_any_usable = y, True, True
            ages.note_label(stream.ages, slot, target, tick)
            error = y - issued[PREDICTED, target]
            band.score(stream.band, target, error, residual, issued[BAND, target])
    if reason >= 0:
        stream.dropped[reason] += 1
    return number if is_any_usable and stream.status.learning else -1
