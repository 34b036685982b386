"""What a recording and a fitted model must pass. No check depends on the signals' units."""

from collections.abc import Sequence

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError

LEAST_DITHER = 0.003  # of a command's standard deviation; rounding leaves less
WORST_PREDICTION = 1.1  # times the error of "no change"; sensor noise alone gives about 1
LEAST_EFFECT = 5.0  # standard errors by which a command must move some signal
_FEEDBACK = 3.0  # how much better the other signals predict a command that answers them
_DITHER_LAGS, _DITHER_COLUMNS, _DITHER_ROWS = 12, 256, 20_000

ADD_DITHER = "with a random signal added to each command, of a tenth of its usual size or more"


def check_dither(scaled: Sequence[Array], commands: Sequence[str], allows_smooth: bool) -> None:
    """Refuse commands that follow from the measurements and the past, as a controller's do.

    Such a recording shows the controller as much as the plant. `scaled` holds each segment's rows
    (x, u), of unit variance. `allows_smooth` accepts one that follows from its own past alone.
    """
    width, nu = scaled[0].shape[1], len(commands)
    total, longest = sum(map(len, scaled)), max(map(len, scaled))
    lags = max(min(_DITHER_LAGS, _DITHER_COLUMNS // width, total // (8 * width), longest // 4), 1)
    stride = total // _DITHER_ROWS + 1
    windows = [
        each[np.arange(lags, len(each), stride)[:, None] + np.arange(-lags, 1)] for each in scaled
    ]
    table = np.concatenate(windows).reshape(-1, (lags + 1) * width)
    table -= table.mean(axis=0)
    for j, name in enumerate(commands):
        column = table.shape[1] - nu + j  # the commands before it count as known
        dither = _left_over(table[:, :column], table[:, column])
        if dither >= LEAST_DITHER:
            continue
        own_past = table[:, column % width : column : width]
        if _left_over(own_past, table[:, column]) > _FEEDBACK * max(dither, 1e-7):
            raise InputError(
                f"the recording has no dither: {name} follows from the other signals, so the "
                f"plant cannot be told from its controller. Record {ADD_DITHER}"
            )
        if not allows_smooth:
            raise InputError(
                f"the recording has no dither: {name} follows from its own past, as sines do, so "
                f"no delay or order can be found. Record {ADD_DITHER}; or give --states and --delay"
            )


def _left_over(known: Array, values: Array) -> float:
    """Return the standard deviation of what least squares on `known` leaves of the values."""
    left = values - known @ np.linalg.lstsq(known, values, rcond=1e-10)[0]
    return float(np.sqrt(left @ left / max(len(known) - known.shape[1], 1)))


def check_prediction(shares: Array, names: Sequence[str], advice: str) -> None:
    """Refuse a model whose held-out errors are these multiples of those of "no change"."""
    worst = int(shares.argmax())
    if shares[worst] > WORST_PREDICTION:
        finding = f"{names[worst]} with {shares[worst]:.3g} times the error of"
    elif shares.min() >= 1:
        finding = "no signal better than"
    else:
        return
    raise InputError(
        "the fitted model is refused: on the second half of the recording it predicts "
        f'{finding} "no change". {advice}'
    )


def check_effect(effects: Array, commands: Sequence[str]) -> None:
    """Refuse a command of which no effect shows. `effects` (nu,) are in standard errors."""
    for j in np.flatnonzero(effects < LEAST_EFFECT).tolist():
        raise InputError(
            f"the fitted model is refused: no effect of {commands[j]} shows above the noise. Check "
            "that it moves these signals, and record for longer, with a larger random signal "
            "added to it"
        )
