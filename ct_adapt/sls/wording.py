"""Numbers as sentences and reports print them."""

from decimal import ROUND_CEILING, Context

_PREFIXED = ("rad", "m", "rad/s", "m/s")


def rounded_up(bound: float) -> float:
    """Return a bound to four digits, and never below itself."""
    return float(Context(4, ROUND_CEILING).create_decimal(repr(float(bound))))


def scaled_unit(size: float, unit: str) -> tuple[float, str]:
    """Return the factor and the unit in which to show values of this size."""
    return (1000.0, f"m{unit}") if unit in _PREFIXED and 0 < size < 1 else (1.0, unit)


def amount(value: float, unit: str, digits: int = 3) -> str:
    """Return a value with its unit, which may be empty: 0.0021 rad is "2.1 mrad"."""
    scale, unit = scaled_unit(abs(value), unit)
    return f"{float(f'{scale * value:.{digits}g}'):g} {unit}".rstrip()


def percent(share: float, digits: int = 12) -> str:
    """Return a share of 1 as a percentage."""
    return f"{amount(100 * share, '', digits)}%"


def samples(count: int) -> str:
    """Return "1 sample" or "2 samples"."""
    return "1 sample" if count == 1 else f"{count:,} samples"


def promise_sentence(
    name: str, bound: float, unit: str, share: float, delta: float, centre: str = ""
) -> str:
    """Return one promise. `centre` is what the signal is measured from, if not zero."""
    band = f"±{amount(rounded_up(bound), unit, 4)}" + (f" of {centre}" if centre else "")
    return (
        f"With {percent(1 - delta)} confidence, {name} stays within {band} in {percent(share)} "
        "of samples."
    )
