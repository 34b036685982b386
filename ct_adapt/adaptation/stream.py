"""What every law shares: checking and keeping inputs, matching labels to them, and the band.

A law predicts between `take_input` and `issue`, and learns after `take_label`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation import band, outliers, ranges, timeline
from ct_adapt.adaptation.compiled import Record, kernel, record
from ct_adapt.arrays import Array
from ct_adapt.network.features import feature_step
from ct_adapt.network.kernels import Layout, forward
from ct_adapt.network.model import Network

PREDICTED, FROZEN, BAND = range(3)  # rows of a prediction

REASONS = (
    "input not finite",
    "input outlier",
    "equal stamp",
    "late input",
    "label not finite",
    "label outlier",
    "label without input",
    "repeated label",
)
_BAD_INPUT, _WILD_INPUT, _EQUAL, _LATE, _BAD_LABEL, _WILD_LABEL, _NO_INPUT, _TWICE = range(8)


class Model(NamedTuple):
    """The packed frozen network, its feature filter, and its units at the latest input."""

    layout: Layout
    parameters: Array
    filter_times: Array
    filters: Array  # (2, rows, signals): the filter's state, and a copy to answer stray stamps
    fresh_filter: Array
    units: Array


class Stream(NamedTuple):
    """The caller fills `x` to `y`. `latest` and `issued` hold predictions' three rows."""

    x: Array
    x_dot: Array  # NaN first if not given
    y: Array
    usable: NDArray[np.bool_]  # which targets of `y` passed the gate
    latest: Array
    issued: Array  # by slot
    ages: Array  # by slot: ticks from the newest label to that input
    dropped: NDArray[np.int64]
    status: Record
    model: Model
    line: timeline.Timeline
    known: ranges.TrainingRange
    input_gate: ranges.InputGate
    label_gate: outliers.LabelGate
    band: band.Band


def new_stream(network: Network, typical: Array, capacity: int) -> Stream:
    """Return a stream that keeps `capacity` inputs; `typical` is from `ranges.typical_inputs`."""
    targets, features = len(network.targets), network.features.stream()
    outputs = network(typical)
    scale = outputs.std(axis=0) if network.target_std is None else network.target_std
    scale = np.where(scale > 0.0, scale, 1.0)
    filters, units = np.stack([features.state] * 2), np.zeros(sum(network.sizes))
    return Stream(
        x=np.zeros(len(network.inputs)),
        x_dot=np.full(len(network.inputs), np.nan),
        y=np.zeros(targets),
        usable=np.zeros(targets, dtype=np.bool_),
        latest=np.stack([outputs.mean(axis=0), outputs.mean(axis=0), 1.645 * scale]),
        issued=np.zeros((capacity + 1, 3, targets)),
        ages=np.zeros(capacity + 1),
        dropped=np.zeros(len(REASONS), dtype=np.int64),
        status=record(learning=True, out_of_range=False, label_tick=-np.inf, usual_age=0.0),
        model=Model(*network.packed(), features.times, filters, features.state, units),
        line=timeline.new_timeline(capacity),
        known=ranges.training_range(network),
        input_gate=ranges.input_gate(network, typical),
        label_gate=outliers.label_gate(scale),
        band=band.new_band(scale),
    )


@kernel
def copy(source: Array, result: Array) -> None:
    """Fill `result` from the start of `source`; both are contiguous."""
    for i in range(result.size):
        result.flat[i] = source.flat[i]


@kernel
def restart(stream: Stream) -> None:
    """Forget the inputs that wait for labels, and the feature filter's past."""
    stream.line.clock.first = stream.line.clock.count
    copy(stream.model.fresh_filter, stream.model.filters[0])


@kernel
def take_input(stream: Stream, t: float) -> int:
    """Run the frozen network on `stream.x` and return its slot, or -1 if it is refused."""
    model, line = stream.model, stream.line
    is_number = abs(t) < np.inf and ranges.are_numbers(stream.x)
    if not (is_number and ranges.admit_input(stream.input_gate, stream.x)):
        stream.dropped[_WILD_INPUT if is_number else _BAD_INPUT] += 1
        stream.status.out_of_range = True
        return -1
    kind = timeline.classify(line, t)
    if kind == timeline.JUMPED:
        restart(stream)
    if kind in (timeline.NEW, timeline.JUMPED):
        slot, filters = timeline.append(line, t), model.filters[0]
    else:
        stream.dropped[_EQUAL if kind == timeline.REPEATED else _LATE] += 1
        slot, filters = timeline.lend_spare(line, t), model.filters[1]
        copy(model.filters[0], filters)
    feature_step(model.filter_times, filters, t, stream.x, model.units)
    forward(model.layout, model.parameters, model.units)
    copy(model.units[model.units.size - stream.y.size :], stream.latest[FROZEN])
    stream.status.out_of_range = ranges.is_outside(stream.known, model.units)
    stream.ages[slot] = min(line.ticks[slot] - stream.status.label_tick, timeline.LONG_GAP)
    return slot


@kernel
def overdue(stream: Stream, age: float) -> float:
    """Return by how many ticks a newest label of this age is older than usual."""
    return max(0.0, age - 1.5 * stream.status.usual_age - 1.0)


@kernel
def issue(stream: Stream, slot: int) -> None:
    """Add the band to the law's prediction, and keep both for when the label comes."""
    ticks = overdue(stream, stream.ages[slot])
    for target in range(stream.y.size):
        stream.latest[BAND, target] = band.half_width(stream.band, target, ticks)
    copy(stream.latest, stream.issued[slot])


@kernel
def take_label(stream: Stream, t: float) -> int:
    """Check and score `stream.y`. Return its input's number if the law is to learn, else -1."""
    line, status = stream.line, stream.status
    number = timeline.find(line, t)
    slot = timeline.slot_of(line, number)
    if number < 0 or line.labelled[slot]:
        stream.dropped[_NO_INPUT if number < 0 else _TWICE] += 1
        return -1
    if not _screen_label(stream, slot):
        return -1
    line.labelled[slot] = True
    status.label_tick = max(status.label_tick, line.ticks[slot])
    age = stream.ages[slot]
    if age < timeline.LONG_GAP:
        change = min(age, 4.0 * status.usual_age) - status.usual_age  # an outage is not usual
        status.usual_age += 0.05 * change if status.usual_age > 0.0 else age
    return number if status.learning else -1


@kernel
def _screen_label(stream: Stream, slot: int) -> bool:
    """Mark and score the usable targets, count a label that has others, and say if any is left."""
    issued, tick = stream.issued[slot], stream.line.ticks[slot]
    reason, is_any_usable = -1, False
    for target, y in enumerate(stream.y):
        residual = y - issued[FROZEN, target]
        is_number = abs(y) < ranges.LARGEST
        usable = is_number and outliers.admit_label(stream.label_gate, target, tick, residual)
        stream.usable[target] = usable
        if usable:
            is_any_usable = True
            error = y - issued[PREDICTED, target]
            band.score(stream.band, target, error, residual, issued[BAND, target])
        else:
            reason = _WILD_LABEL if is_number else _BAD_LABEL
    if reason >= 0:
        stream.dropped[reason] += 1
    return is_any_usable
