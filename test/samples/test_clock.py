"""The clock, from Python and from a kernel."""

import math
import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest

from ct_adapt.jit import jit
from ct_adapt.samples.clock import CLOCK, Clock, Drop, advance

RUN = [10 + k / 100 for k in range(300)]


def after_run(stamps, clock=None):
    """Return for each stamp after `RUN` its reason to drop, or "jump", or "taken"."""
    clock = clock or Clock()
    assert not any(map(clock.advance, RUN))
    return [clock.advance(t) or ("jump" if clock.jumped else "taken") for t in stamps]


def test_each_bad_stamp_has_its_reason_and_changes_nothing():
    clock = Clock()
    found = after_run([RUN[-1], 12.5, math.nan, 2.0, math.inf, 13.0], clock)
    texts = ["repeated stamp", "late message", "not finite", "late message", "not finite"]
    assert [drop.text for drop in found[:-1]] == texts
    assert (found[-1], clock.dt, clock.period) == ("taken", *[pytest.approx(0.01)] * 2)


@pytest.mark.parametrize(("start", "late"), [(0.0, 1), (11.5, 1), (12.5, 4), (12.9, 4)])
@pytest.mark.parametrize("make", [Clock, lambda: Clock.with_period(0.01)])
def test_a_jump_back_takes_two_stamps_or_five_where_they_could_be_late(make, start, late):
    found = after_run([start + k / 100 for k in range(late + 2)], make())
    assert found == [Drop.LATE_MESSAGE] * late + ["jump", "taken"]


def test_late_stamps_that_repeat_fall_or_come_singly_prove_no_jump():
    assert "jump" not in after_run([5.0, 5.0, 5.0, 4.0, 3.0, 13.0, 3.1, 13.01, 3.2])


def test_a_wild_stamp_ahead_costs_one_sample():
    assert after_run([1e9, 13.01, 13.02, 13.03]) == ["taken", Drop.LATE_MESSAGE, "jump", "taken"]


def test_a_restart_takes_any_stamp_and_keeps_the_period():
    clock = Clock()
    after_run([], clock)
    clock.restart()
    assert (clock.advance(0.0), clock.dt, clock.jumped) == (Drop.NONE, math.inf, False)
    assert clock.period == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("steps", "period"),
    [
        ([5.0] + [0.01] * 5, 0.01),
        ([0.01] * 200 + [60.0] + [0.01] * 200, 0.01),
        ([0.001] * 200 + [0.1] * 3, 0.1),
        ([0.1] * 200 + [0.001] * 400, 0.001),
        ([1e-6, 1e-6, 0.05] * 400, 0.05),
    ],
    ids=["pause first", "pause", "slower", "faster", "bursts"],
)
def test_the_period_is_found(steps, period):
    clock, given = Clock(), Clock.with_period(7.0)
    for t in np.cumsum([0.0, *steps]).tolist():
        clock.advance(t), given.advance(t)
    assert (clock.period, given.period) == (pytest.approx(period, rel=0.03), 7.0)


@jit()
def advance_all(clocks, stamps, drops):
    for k in range(stamps.size):
        drops[k] = advance(clocks[0], stamps[k]).value


def test_a_kernel_and_python_agree_on_any_stamps():
    random = np.random.default_rng(0)
    steps = random.choice([0.01, 0, 1e-6, -0.03, -50, 3], 5000, p=[0.85] + [0.03] * 5)
    clock, stamps, drops = Clock(), np.cumsum(steps), np.zeros(5000, int)
    records = np.array([astuple(clock)], CLOCK)
    advance_all(records, stamps, drops)
    assert [clock.advance(t) for t in stamps.tolist()] == drops.tolist()
    assert records[0].tolist() == pytest.approx(astuple(clock))


def test_the_clock_and_wraps_load_no_numba():
    program = "import sys, ct_adapt.samples.clock, ct_adapt.samples.wrap\n"
    subprocess.run(
        [sys.executable, "-c", program + "assert 'numba' not in sys.modules"], check=True
    )
