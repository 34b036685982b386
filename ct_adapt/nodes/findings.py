"""What the controller node says of its certificate, or of its recorded promise."""

from typing import Any

from ct_adapt.control.loop import ControlLoop
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.statement import cost_in_brief, promise_sentences
from ct_adapt.sls.verdict import Verdict


def certificate(loop: ControlLoop) -> tuple[str, dict[str, Any]]:
    """Return what the monitor watches, in sentences and as plain values."""
    if not (posterior := _watched_posterior(loop)):
        return loop.promised.statement(), loop.promised.summary()
    return " ".join([*promise_sentences(posterior), cost_in_brief(posterior)]), posterior.summary()


def monitored(loop: ControlLoop, is_doubted: bool) -> dict[str, object]:
    """Return the entries for /diagnostics. An objection of the node's own casts doubt."""
    posterior = _watched_posterior(loop)
    status = loop.monitor.status if posterior else loop.promised.status
    is_doubted = is_doubted and status.verdict is Verdict.HOLDS
    values: dict[str, object] = {
        "verdict": (Verdict.IN_DOUBT if is_doubted else status.verdict).value,
        "alarm": status.has_alarm,
        "gaps": loop.gaps,
        "saturated samples": loop.saturated_samples,
    }
    if not posterior:
        return values | loop.promised.diagnostics()
    return values | {
        "running bound": posterior.running_bound,
        "mean cost": status.mean_cost,
        "shift estimate": status.shift_estimate,
        "episodes": status.episodes,
        **status.counts_by_name(posterior.promises),
    }


def _watched_posterior(loop: ControlLoop) -> Posterior | None:
    return None if loop.watches_promise else loop.posterior
