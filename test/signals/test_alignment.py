"""Alignment and pairing, against a plain search over all messages."""

import numpy as np
import pytest

from ct_adapt.signals.align import Aligner
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.pairing import Input, Label, Pairing

MS = 10**6
EPOCH = 1_700_000_000_000  # ms


def reading(name, stamp, value=None, received=None, from_header=True):
    """Times are in ms. The value is the stamp, unless given."""
    received = stamp if received is None else received
    values = [float(stamp if value is None else value)]
    return Reading(round(stamp * MS), (name,), values, from_header, round(received * MS))


def by_arrival(readings):
    return sorted(readings, key=lambda each: each.received_ns)


def aligned(aligner, readings):
    return [row for each in readings for row in aligner.rows(each)] + aligner.finish()


def paired(pairing, readings):
    return [step for each in readings for step in pairing.push(each)] + pairing.finish()


def labels_of(steps):
    return {s.stamp_ns / MS: s.values[0] for s in steps if isinstance(s, Label)}


@pytest.mark.parametrize("seed", range(20))
def test_each_value_is_the_newest_at_or_before_the_sample_whatever_the_order_of_arrival(seed):
    random = np.random.default_rng(seed)
    stamps = {"a": np.arange(200, 2000, 10)}
    stamps |= {n: np.arange(random.integers(50), 2100, random.choice([3, 10, 33])) for n in "bc"}
    readings = [
        reading(name, stamp, received=stamp + latency)
        for name, latency in zip(stamps, random.uniform(0, 40, 3), strict=True)
        for stamp in stamps[name].tolist()
    ]
    rows = aligned(Aligner(["a", "b", "c"], max_wait=0.1), by_arrival(readings))
    expected = [[own[own <= now].max() for own in stamps.values()] for now in stamps["a"]]
    assert [row.values for row in rows] == expected


def test_a_repeated_a_late_and_a_wild_stamp_are_dropped_and_counted_with_no_reset():
    stamps = [0, 10, 20, 20, 30, 15, 40, 50, 10**9, 60, 70]
    aligner = Aligner(["a"])
    rows = aligned(aligner, [reading("a", stamp) for stamp in stamps])
    assert [row.values[0] for row in rows] == list(range(0, 80, 10))
    assert not any(row.restarted for row in rows)
    assert aligner.dropped == {"repeated stamp": 1, "late message": 1, "wild stamp": 1}


@pytest.mark.parametrize(("second_start", "restarts"), [(0, 1), (500, 1), (EPOCH, 1), (9000, 0)])
def test_a_jump_of_the_clock_begins_a_run_and_an_outage_does_not(second_start, restarts):
    stamps = [*range(0, 1000, 10), *range(second_start, second_start + 1000, 10)]
    rows = aligned(Aligner(["a"]), [reading("a", stamp) for stamp in stamps])
    assert [row.values[0] for row in rows] == stamps
    assert [k for k, row in enumerate(rows) if row.restarted] == [100] * restarts


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_no_value_crosses_from_one_run_into_the_next(order):
    readings = [
        reading(name, stamp, 10_000 * run + stamp, received=5000 * run + stamp)
        for run in range(3)
        for stamp in range(0, 3000, 10)
        for name in order
    ]
    rows = aligned(Aligner(["a", "b"], max_wait=0.1), readings)
    assert len(rows) == 900
    assert all(row.values[0] == row.values[1] for row in rows)
    steps = paired(Pairing(["a"], ["b"]), readings)
    inputs = [step.values for step in steps if isinstance(step, Input)]
    assert [step.values for step in steps if isinstance(step, Label)] == inputs


@pytest.mark.parametrize("b_has_header", [True, False])
def test_clocks_decades_apart_are_matched_by_receive_time(b_has_header):
    readings = []
    for k in range(0, 1000, 10):
        b_stamp = k + 7 if b_has_header else EPOCH + k
        a_stamp = EPOCH + k if b_has_header else k + 1
        readings.append(reading("b", b_stamp, k, EPOCH + k, b_has_header))
        readings.append(reading("a", a_stamp, k, EPOCH + k + 1))
    aligner = Aligner(["a", "b"])
    assert [row.values for row in aligned(aligner, readings)] == [
        [k, k] for k in range(0, 1000, 10)
    ]
    assert len(aligner.notices) == 1 and "receive time" in aligner.notices[0]


def test_a_sensor_that_stops_goes_stale_and_a_command_stays_in_force():
    def run(from_header):
        aligner = Aligner(["a", "b"])
        early = [reading("b", stamp, from_header=from_header) for stamp in range(0, 100, 10)]
        rows = aligned(aligner, by_arrival(early + [reading("a", s) for s in range(0, 3000, 10)]))
        return len(rows), dict(aligner.dropped)

    assert run(from_header=True) == (110, {"stale value of b": 190})
    assert run(from_header=False) == (300, {})


@pytest.mark.parametrize(
    ("from_header", "pause"), [(False, 5000), (False, 4_000_000), (True, 5000)]
)
def test_one_message_after_a_long_pause_counts_at_once(from_header, pause):
    commands = [reading("b", s, from_header=from_header) for s in (0, 10, 20, pause)]
    states = [reading("a", stamp, received=stamp + 1) for stamp in range(0, pause + 900, 200)]
    rows = aligned(Aligner(["a", "b"]), by_arrival(commands + states))
    assert [row.values for row in rows[-5:]] == [[pause + 200 * k, pause] for k in range(5)]
    alone = Aligner(["b"])
    assert from_header or [len(alone.push(each)) for each in commands] == [1] * 4


def test_a_topic_that_never_arrives_is_named():
    aligner = Aligner(["a", "b"])
    assert aligned(aligner, [reading("a", stamp) for stamp in range(0, 100, 10)]) == []
    assert aligner.missing == ["b"]


@pytest.mark.parametrize("latency", [-5, 0, 5, 700])
@pytest.mark.parametrize("period", [2, 10, 50])
def test_a_label_goes_to_the_input_of_its_stamp_however_late_it_arrives(latency, period):
    readings = [reading("x", stamp) for stamp in range(0, 2000, 10)]
    readings += [reading("y", s, received=s + latency) for s in range(0, 2000, period)]
    labels = labels_of(paired(Pairing(["x"], ["y"]), by_arrival(readings)))
    assert labels == {stamp: stamp for stamp in range(0, 2000, max(period, 10))}


def test_a_label_that_arrives_out_of_order_is_still_used():
    readings = [reading("x", stamp) for stamp in range(0, 200, 10)]
    readings += [reading("y", s, received=s + (45 if s == 100 else 1)) for s in range(0, 200, 10)]
    assert labels_of(paired(Pairing(["x"], ["y"]), by_arrival(readings)))[100] == 100


@pytest.mark.parametrize("delay", [0, 1, 7])
def test_a_label_comes_right_after_the_prediction_that_the_delay_names(delay):
    readings = [Reading(k * MS, ("x", "y"), [k, k], True, k * MS) for k in range(30)]
    newest, waits = -1, []
    for step in paired(Pairing(["x"], ["y"], label_delay=delay), readings):
        if isinstance(step, Input):
            newest = step.index
        else:
            waits.append(newest - step.index)
    assert waits == [min(delay, 29 - k) for k in range(30)]


def test_derivatives_are_those_of_the_inputs_own_stamp():
    readings = [reading("x", stamp) for stamp in range(0, 1000, 10)]
    readings += [reading("d", s, received=s + 25) for s in range(0, 1000, 10) if s != 500]
    pairing = Pairing(["x"], [], ["d"])
    steps = paired(pairing, by_arrival(readings))
    assert [s.derivatives for s in steps] == [None if k == 500 else [k] for k in range(0, 1000, 10)]
    assert sum(pairing.dropped.values()) == 1


@pytest.mark.parametrize("seed", range(40))
def test_any_stream_gives_finite_rising_inputs_with_at_most_one_label_each(seed):
    random = np.random.default_rng(seed)
    layouts = [("a",), ("b",), ("y",), ("d", "e"), ("a", "b"), ("a", "b", "y"), ("b", "y", "d")]
    layouts = [layouts[k] for k in random.integers(len(layouts), size=4)]
    readings, now = [], 0
    for k in range(600):
        now += int(
            random.choice([10 * MS, 0, 1000, -3000 * MS, 10**13], p=[0.8, 0.1, 0.08, 0.01, 0.01])
        )
        stamp = now + int(random.choice([0, -25 * MS, 10**15], p=[0.94, 0.05, 0.01]))
        names = layouts[random.integers(4)]
        values = random.choice([1.0, np.nan], len(names), p=[0.98, 0.02]).tolist()
        readings.append(Reading(stamp, names, values, random.random() > 0.01, k * 10 * MS))
    pairing = Pairing(["a", "b"], ["y"], ["d", "e"] * (seed % 2), label_delay=seed % 3)
    unlabelled, previous = {}, None
    for step in paired(pairing, readings):
        assert np.isfinite(step.values).all()
        if isinstance(step, Label):
            assert unlabelled.pop(step.index) == step.stamp_ns
            continue
        assert step.restarted or previous is None or step.stamp_ns > previous
        if step.restarted:
            unlabelled.clear()
        unlabelled[step.index] = previous = step.stamp_ns
