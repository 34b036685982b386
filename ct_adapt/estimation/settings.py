"""The estimator's settings and limits."""

from dataclasses import dataclass

from ct_adapt.errors import InputError
from ct_adapt.settings import Settings, setting

METHODS = ("kalman", "savitzky_golay", "levant")

MAX_SIGNALS = 1024
MAX_WINDOW_SAMPLES = 1024

_METHOD_OF = {"bandwidth": "kalman", "window": "savitzky_golay", "lipschitz": "levant"}


@dataclass(frozen=True)
class EstimatorSettings(Settings):
    """Which differentiator runs. Whatever is left at 0 is found from each signal as it comes."""

    method: str = setting("kalman", "The differentiator.", choices=METHODS)
    bandwidth: float = setting(
        0.0,
        "`kalman`: bandwidth of one constant-acceleration filter. 0 mixes a bank of filters.",
        unit="Hz",
        minimum=0.0,
        maximum=1e6,
    )
    window: float = setting(
        0.0,
        "`savitzky_golay`: the time over which a parabola is fitted. 0 finds it.",
        unit="s",
        minimum=0.0,
        maximum=1e6,
    )
    lipschitz: float = setting(
        0.0,
        "`levant`: bound on the third derivative. 0 finds it.",
        unit="signal/s³",
        minimum=0.0,
        maximum=1e30,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, method in _METHOD_OF.items():
            if getattr(self, name) and self.method != method:
                raise InputError(f"{name} is a setting of the method {method}, not {self.method}")
