"""Wraps, against complex numbers."""

import numpy as np
import pytest

from ct_adapt.samples.wrap import TURN, detect_wrap, short_way


def test_short_way_is_the_phase_and_leaves_small_angles_exact():
    angles = np.random.default_rng(0).uniform(-50, 50, 1000)
    assert short_way(angles) == pytest.approx(np.angle(np.exp(1j * angles)))
    assert [short_way(angle) for angle in (1e-20, -3.0, np.pi)] == [1e-20, -3.0, -np.pi]


@pytest.mark.parametrize(
    ("previous", "value", "tolerance", "turns"),
    [
        (3.1, -3.1, 0.1, -1),
        (0.02, 6.25, 0.1, 1),
        (3.1, -2.0, 0.1, 0),  # not a whole turn
        (10.0, 10.0 + TURN, 0.1, 0),  # outside both ranges
        (3.1, -3.1, 2.0, 0),  # too rough to tell
    ],
)
def test_a_wrap_is_a_whole_turn_within_an_angle_s_range(previous, value, tolerance, turns):
    assert detect_wrap(previous, value, 0.0, tolerance) == turns * TURN
