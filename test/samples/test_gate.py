"""The outlier gate, as a control loop uses it."""

import numpy as np
import pytest

from ct_adapt import InputError
from ct_adapt.samples.gate import Gate

T = np.arange(1000) / 100
MOTION = np.column_stack([np.sin(T), np.cos(T)]) + np.random.default_rng(0).normal(
    0, 1e-3, (1000, 2)
)


def held(states, least_scale=(1e-3, 1e-3)):
    """Return the rows that the gate holds back."""
    gate, believed, rows = Gate(least_scale), 0, []
    for k in range(1, len(states)):
        if gate.admits(states[k] - states[believed], k - believed):
            believed = k
        else:
            rows.append(k)
    return rows


def changed(*changes):
    states = MOTION.copy()
    for rows, channel, change in changes:
        states[rows, channel] += change
    return states


@pytest.mark.parametrize("size", [1.0, -1e6, 1e300, np.inf, np.nan])
def test_a_spike_is_held_and_leaves_the_gate_as_narrow_as_before(size):
    assert held(changed((500, 0, size), (502, 0, 1.0))) == [500, 502]


@pytest.mark.parametrize("size", [1.0, -1e6])
def test_a_jump_passes_with_the_next_sample_and_does_not_blind_the_gate(size):
    assert held(changed((slice(500, None), 1, size), (510, 1, 2.0))) == [500, 510]


@pytest.mark.parametrize("second", [-1e3, 1e6, 5.0])
def test_two_spikes_that_disagree_confirm_nothing(second):
    assert held(changed((500, 0, 1e3), (501, 0, second))) == [500, 501]


def test_jumps_that_overlap_in_two_channels_both_pass():
    assert held(changed((slice(500, None), 0, 3.0), (slice(501, None), 1, 3.0))) == [500, 501]


def test_a_channel_s_unit_changes_nothing():
    states, units = changed((300, 0, 1.0), (600, 1, 1.0)), np.array([1e-6, 1e6])
    assert held(states * units, 1e-3 * units) == held(states) == [300, 600]


def test_a_count_of_an_encoder_passes_after_a_long_standstill():
    assert held(np.outer(np.arange(5000) > 4000, [0.0015, 0.15]), [0.0015, 0.15]) == []


def test_noise_that_grows_a_thousandfold_is_soon_let_through():
    noise = np.random.default_rng(1).normal(0, 10.0, 500)
    assert max(held(changed((slice(500, None), 0, noise)))) < 520


def test_values_that_are_not_finite_never_pass_and_never_widen_it():
    gate = Gate([1.0])
    assert not any(gate.admits([step]) for step in [np.inf, np.inf, -np.inf, np.nan] * 50)
    assert not gate.admits([21.0])


def test_a_restart_forgets_the_held_step():
    gate = Gate([1.0])
    assert not gate.admits([100.0])
    gate.restart()
    assert [gate.admits([100.0]), gate.admits([100.0])] == [False, True]


def test_a_scale_of_zero_is_refused():
    with pytest.raises(InputError, match="least_scale must be positive"):
        Gate([1.0, 0.0])
