"""The report on promises that were made from a loop's own recording."""

import numpy as np

from ct_adapt.reports.page import Page
from ct_adapt.reports.traces import Traces
from ct_adapt.sls.recorded_promise import RecordedPromise
from ct_adapt.sls.wording import rounded_up


def add_promise(page: Page, promise: RecordedPromise, is_answer: bool = False) -> None:
    """Add the promises, and the recording behind them. If it `is_answer`, they open the page."""
    page.statement(promise.sentences(), promise.notes(), is_answer)
    settled = np.vstack(promise.settled)
    sizes = np.abs(settled)
    columns = (
        promise.promises,
        [unit or "not declared" for unit in promise.units.values()],
        map(rounded_up, promise.promises.values()),
        np.quantile(sizes, promise.promise_share, axis=0).tolist(),
        np.sqrt(np.mean(sizes**2, axis=0)).tolist(),
        sizes.max(axis=0).tolist(),
    )
    headings = ["Signal", "Unit", "Promise (±)", "Recorded quantile", "RMS", "Largest"]
    page.table(headings, zip(*columns, strict=True))
    traces = Traces(promise.units, promise.promises)
    traces.add(promise.dt * np.arange(len(settled), dtype=float), settled)
    traces.add_to(page, "The settled runs, end to end. The dashed lines are the promises.")
