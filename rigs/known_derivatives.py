"""Signals with known derivatives. Each takes a seeded generator and gives t, x and ẋ."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.signal import lsim

DURATION = 30.0
SKIPPED = 100  # samples, before the score begins


def stamps(rate=100.0, duration=DURATION):
    return np.arange(round(duration * rate)) / rate


def integrate(rates, start, t):
    states = solve_ivp(
        rates, (0, t[-1]), start, t_eval=t, rtol=1e-10, atol=1e-12, method="DOP853"
    ).y
    return t, states[0], np.asarray(rates(t, states)[0])


def van_der_pol(random):
    def rates(_, state):
        z, theta = state
        return 1.5 * (z - z**3 / 3 - theta), z

    return integrate(rates, random.uniform(-2, 2, 2), stamps())


def multisine(random, t=None, band=(0.1, 2.0)):
    t = stamps() if t is None else t
    speeds = 2 * np.pi * np.geomspace(*band, 5) * random.uniform(0.9, 1.1, 5)
    phases = np.outer(t, speeds) + random.uniform(0, 2 * np.pi, 5)
    return t, np.sin(phases) @ speeds**-0.5, np.cos(phases) @ speeds**0.5


def chirp(random):
    t = stamps()
    phase = 2 * np.pi * (0.1 * t + 0.05 * t**2) + random.uniform(0, 2 * np.pi)
    return t, np.sin(phase), 2 * np.pi * (0.1 + 0.1 * t) * np.cos(phase)


def moves(random, rate=100.0):
    """Minimum-jerk moves of about a second, with rests between them."""
    t = stamps(rate)
    x, derivative = np.zeros_like(t), np.zeros_like(t)
    for begin in np.arange(1.0, DURATION - 2, 3.0):
        length, distance = random.uniform(0.7, 1.5), random.uniform(-1, 1) - x[-1]
        s = np.clip((t - begin) / length, 0, 1)
        x += distance * s**3 * (10 - 15 * s + 6 * s**2)
        derivative += distance * 30 * s**2 * (1 - s) ** 2 / length
    return t, x, derivative


def triangle(random):
    """Constant speeds that reverse at once."""
    t = stamps()
    phase = t * random.uniform(0.23, 0.27) + random.uniform()
    return (
        t,
        4 * np.abs(phase % 1 - 0.5),
        4 * (phase[1] - phase[0]) * 100 * np.sign(phase % 1 - 0.5),
    )


def shaken_mass(random):
    """A damped spring under white force, whose speed is nowhere smooth."""
    t = stamps()
    system = ([[0, 1], [-9, -1.5]], [[0], [1]], np.eye(2), np.zeros((2, 1)))
    states = lsim(system, random.normal(size=len(t)), t, interp=False)[1]
    return t, states[:, 0], states[:, 1]


def uneven(random):
    """Periods of 1 to 19 ms."""
    return multisine(random, np.cumsum(random.uniform(0.001, 0.019, 3000)))


def slow_rate(random):
    return multisine(random, stamps(6.5, 300.0), (0.02, 0.3))


def fast_rate(random):
    return multisine(random, stamps(1000.0, 15.0))


# The estimator's constants were settled before it first ran on the signals below.


def lorenz(random):
    def rates(_, state):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    return integrate(rates, random.normal([5, 5, 25], 2), stamps())


def pendulum(random):
    def rates(t, state):
        angle, speed = state
        return speed, -9.81 * np.sin(angle) - 0.6 * np.tanh(speed / 0.05) + 4 * np.sin(2.1 * t)

    return integrate(rates, [random.uniform(-1, 1), 0.0], stamps())


def relaxation(random):
    def rates(_, state):
        v, w = state
        return 10 * (v - v**3 / 3 - w + 0.5), 0.8 * (v + 0.7 - 0.8 * w)

    return integrate(rates, random.uniform(-1, 1, 2), stamps())


def noisy(signal, share):
    """Add white noise, as a share of the signal's standard deviation."""

    def case(random):
        t, x, derivative = signal(random)
        return t, x + random.normal(0, share * x.std(), len(x)), derivative

    return case


def encoder(signal, counts):
    """Round to `counts` steps per standard deviation."""

    def case(random):
        t, x, derivative = signal(random)
        return t, np.round(x / x.std() * counts) * x.std() / counts, derivative

    return case


def at_each_noise(signals):
    return {
        f"{name}, {share:.1%}": noisy(signal, share)
        for name, signal in signals.items()
        for share in (0.001, 0.01, 0.05)
    }


SEEN = at_each_noise(
    {
        "Van der Pol": van_der_pol,
        "Five sines": multisine,
        "Chirp": chirp,
        "Moves and rests": moves,
        "Triangle": triangle,
        "Shaken mass": shaken_mass,
        "Uneven stamps": uneven,
        "6.5 Hz": slow_rate,
        "1 kHz": fast_rate,
    }
) | {
    "Encoder, 30 counts": encoder(moves, 30),
    "Encoder, 1,000 counts": encoder(multisine, 1000),
    "Encoder at 1 kHz, 300 counts": encoder(lambda random: moves(random, 1000.0), 300),
}
UNSEEN = at_each_noise({"Lorenz": lorenz, "Pendulum": pendulum, "FitzHugh-Nagumo": relaxation})


def runs(case, seeds):
    return [case(np.random.default_rng(seed)) for seed in seeds]


def rmse(estimate, runs):
    errors = [(estimate(t, x) - derivative)[SKIPPED:] for t, x, derivative in runs]
    return float(np.median([np.sqrt(np.mean(error**2)) for error in errors]))
