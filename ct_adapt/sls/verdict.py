"""What a monitor answers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from ct_adapt.settings import Settings, setting


class Reason(str, Enum):
    """Why a loop is not certified. Each value is the text that users read."""

    SHIFT = "shift beyond rho"
    COST = "cost above the bound"
    EXCEEDED = "promise broken"
    OFTEN_OUTSIDE = "often outside its promise lately"
    MEAN_COST = "mean cost so far above the bound"
    SATURATION = "saturation"
    SETTLING = "still settling"
    NO_PROMISE = "no promise yet"
    MISSED = "missed samples"  # any call of `interrupt`, which may give a text of its own

    def __str__(self) -> str:
        return self.value


SHIFT, COST, SATURATION, MISSED = Reason.SHIFT, Reason.COST, Reason.SATURATION, Reason.MISSED
ALARMS = frozenset([SHIFT, COST, Reason.EXCEEDED])


class Verdict(str, Enum):
    """The monitor's answer. Only the first is `certified`."""

    HOLDS = "holds"
    IN_DOUBT = "in doubt"  # the certificate does not apply, or the loop looks worse than it says
    BROKEN = "broken"  # wrongly so with probability at most α

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class MonitorSettings(Settings):
    """The arguments of `Posterior.monitor`."""

    alpha: float = setting(
        0.01, "Chance of ever raising a false alarm.", minimum=1e-15, maximum=0.5
    )
    window: int = setting(
        20, "Span of the shift estimate.", unit="episodes", minimum=2, maximum=10_000
    )


class Status(NamedTuple):
    """What the monitor has seen since its last reset."""

    certified: bool = True
    reason: str = ""  # why not, in words
    episodes: int = 0  # whole ones
    mean_cost: float = 0.0  # realised, to compare with running_bound
    shift_estimate: float = 0.0  # of W1 from the data, over the window: an estimate, not a bound
    last_cost: float = 0.0
    reasons: tuple[Reason, ...] = ()  # why not, for programs
    exceedances: tuple[int, ...] = ()  # samples outside each promise, in the order of `promises`
    samples: int = 0  # that those were counted over

    @property
    def has_alarm(self) -> bool:
        """Whether the certificate is shown to be broken, as opposed to being in doubt."""
        return not ALARMS.isdisjoint(self.reasons)

    @property
    def verdict(self) -> Verdict:
        """Holds, in doubt, or broken."""
        if self.has_alarm:
            return Verdict.BROKEN
        return Verdict.IN_DOUBT if self.reasons else Verdict.HOLDS

    def with_objections(self, texts: Mapping[Reason, str]) -> "Status":
        """Return the status with these reasons, each with its words, in place of its own."""
        reason = "; ".join(texts.values())
        return self._replace(certified=not texts, reason=reason, reasons=tuple(texts))

    def counts_by_name(self, names: Collection[str]) -> dict[str, object]:
        """Return `samples` and the named signals' `exceedances`, as diagnostics show them."""
        counts = zip(names, self.exceedances, strict=False)
        found: dict[str, object] = {f"exceedances of {name}": count for name, count in counts}
        return {"counted samples": self.samples, **found} if names else {}
