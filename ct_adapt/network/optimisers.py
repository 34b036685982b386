"""The two ways to step a `Fit`: Adam for noisy recordings, and L-BFGS for exact simulated data."""

import math
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import count
from typing import NoReturn

from tqdm import tqdm

from ct_adapt.arrays import Array
from ct_adapt.network.fitting import Fit, Tensor, torch
from ct_adapt.network.model import Network

Advance = Callable[[int], object]  # takes the number of steps just done

BATCH = 128
_LEARNING_RATE = 0.01  # for layers of up to 32 units
_WEIGHT_DECAY = 0.01
_AVERAGING = 0.01  # the result is the running mean of about 100 steps' weights
_CHECK_EVERY = 50  # steps
_GOOD_FIT = 0.002  # with this share of the variance left, there is too little noise to overfit
_PENALTY = 4e-8  # of L-BFGS, on the squares of the weights and the mixes


class Adam:
    """Torch's AdamW on random batches, with spectral normalisation after each step."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.average = fit.parameters.clone()
        self._moments = torch.zeros_like(fit.parameters), torch.zeros_like(fit.parameters)
        # The class `AdamW` does the same, but importing its compiler hooks takes longer than a fit.
        self._step = partial(
            import_module("torch.optim.adamw").adamw,
            *([part] for part in (fit.parameters, fit.gradient, *self._moments)),
            max_exp_avg_sqs=[],
            state_steps=[torch.zeros(())],
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=0.99,
            eps=1e-8,
            weight_decay=_WEIGHT_DECAY,
        )

    def run(self, steps: int, part: range, advance: Advance) -> None:
        """Take this part of a schedule of `steps`."""
        for done in part[::_CHECK_EVERY]:
            advance(self._take_steps(done, min(done + _CHECK_EVERY, part.stop), steps))

    def run_validated(self, steps: int, x: Array, y: Array, advance: Advance) -> tuple[int, float]:
        """Stop once the error on `x` and `y` no longer falls, and keep the best weights.

        Return their step and their loss.
        """
        best_loss, best_step, best = math.inf, steps, self.average
        for done in range(0, steps, _CHECK_EVERY):
            step = min(done + _CHECK_EVERY, steps)
            advance(self._take_steps(done, step, steps))
            loss = self.loss(x, y)
            if loss <= max(best_loss, _GOOD_FIT):
                best_loss, best_step, best = loss, step, self.average.clone()
            elif step - best_step >= steps / 3:
                advance(steps - step)
                break
        self.average.copy_(best)
        return best_step, best_loss

    def loss(self, x: Array, y: Array) -> float:
        """Return the averaged weights' mean square error, in units of each target's variance."""
        return self.fit.loss(self.average, x, y)

    def network(self) -> Network:
        """Return the network of the averaged weights."""
        return self.fit.network(self.average)

    def _take_steps(self, done: int, last: int, steps: int) -> int:
        """Take steps up to number `last` of a cosine schedule, and return how many."""
        fit = self.fit
        peak = _LEARNING_RATE * min(1.0, 32 / max(fit.sizes[1:]))
        batches = torch.from_numpy(fit.random.integers(len(fit.x), size=(last - done, BATCH)))
        for step, x, y in zip(count(done + 1), fit.x[batches], fit.y[batches]):
            fit.backpropagate(x, y)
            for cap in fit.caps:
                cap.deflect_gradient()
            rate = peak * min(step / 20, (1 + math.cos(math.pi * step / (steps + 1))) / 2)
            self._step(lr=rate)
            fit.normalise(exactly=False)
            self.average.lerp_(fit.parameters, max(_AVERAGING, 4 / (step + 3)))
        for moment in self._moments:  # subnormal numbers are slow
            moment.masked_fill_(moment.abs() < 1e-20, 0.0)
        fit.normalise(exactly=True)
        return last - done


def run_lbfgs(fit: Fit, iterations: int, advance: Advance) -> None:
    """Minimise log(mean e² + penalty) on all the samples, for a fit without γ.

    The logarithm keeps the gradient's size as the error falls through its decades.
    """
    penalties = torch.full_like(fit.parameters, _PENALTY)
    for _, bias in fit.split(penalties)[0]:
        bias.zero_()

    def objective() -> Tensor:
        error, decay = fit.backpropagate(fit.x, fit.y), penalties * fit.parameters
        total = error.square().mean() + decay @ fit.parameters
        fit.parameters.grad = (fit.gradient / error.numel() + decay) * (2 / total)
        return total.log()

    optimiser = torch.optim.LBFGS(
        [fit.parameters], max_iter=_CHECK_EVERY, history_size=30, line_search_fn="strong_wolfe"
    )
    for done in range(0, iterations, _CHECK_EVERY):
        optimiser.step(objective)
        advance(min(_CHECK_EVERY, iterations - done))


def progress_bar(total: int, shown: bool) -> "tqdm[NoReturn]":
    """Return a bar that, in a log file, is redrawn only every half minute."""
    interval = 0.1 if shown and sys.stderr.isatty() else 30.0
    return tqdm(total=total, desc="training", unit="step", mininterval=interval, disable=not shown)
