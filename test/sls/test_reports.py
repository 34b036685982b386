"""What the reports on monitors say, and what they draw."""

import numpy as np
import pytest

from ct_adapt.reports.traces import Traces
from ct_adapt.reports.verdicts import Verdicts
from ct_adapt.sls.verdict import Verdict


@pytest.mark.parametrize("spells", [3, 20_000])
def test_the_shading_covers_the_share_that_the_text_gives(rng, spells):
    verdicts, traces = Verdicts(), Traces({"q": "rad"})
    lengths = rng.random((spells, 2)) * [1, 0.1]
    starts = np.cumsum(np.r_[0, lengths.ravel()])
    for holds, doubt in starts[:-1].reshape(-1, 2):
        verdicts.add(holds, Verdict.HOLDS)
        verdicts.add(doubt, Verdict.IN_DOUBT, ["saturation"])
    verdicts.pause(starts[-1])
    traces.add(starts, np.sin(starts)[:, None])
    share = lengths[:, 1].sum() / lengths.sum()
    assert str(verdicts).startswith(f"not certified for {100 * share:.3g}% of the recording")
    blue = traces.figure(verdicts).axes[0].images[0].get_array()[0, :, 2]
    assert np.mean(1 - blue) / (1 - 0xA8 / 255) == pytest.approx(share)


def test_only_signals_of_one_declared_unit_share_an_axis(rng):
    units = {"a": "rad", "va": "rad/s", "b": "rad", "x": "", "y": "", "promised": "rad"}
    traces, values = Traces(units, {"promised": 0.002}), 0.01 * rng.normal(size=(20_000, 6))
    for part in np.split(np.arange(20_000), 10):
        traces.add(0.01 * part, values[part])
    figure = traces.figure()
    figure.draw_without_rendering()
    shown = [(plot.get_ylabel(), *plot.get_legend_handles_labels()[1]) for plot in figure.axes]
    assert shown[:3] == [("mrad", "a", "b"), ("mrad/s", "va"), ("own unit", "x")]
    assert shown[3:] == [("own unit", "y"), ("mrad", "promised")]
    line = figure.axes[0].lines[0].get_ydata()
    assert len(line) < 10_000 and line.max() == 1000 * values[:, 0].max()
    for plot in figure.axes:
        assert plot.get_legend().get_window_extent().y0 >= plot.get_window_extent().y1 - 1
