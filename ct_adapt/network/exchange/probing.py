"""Reading a live torch module by running it, so that any `forward` will do.

The input and each activation's output are unknowns, and every one of them gets a row of a batch
in which it alone is 1. Activations are intercepted and answer with those rows. All else must be
affine, and so shows its matrix. Two last rows of large random values show whether it is.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.exchange.affine import SUPPORTED, Affine, recurrent
from ct_adapt.network.exchange.torchscript import script_network
from ct_adapt.network.extras import require
from ct_adapt.network.model import Network

Tensor = Any

MAX_UNITS = 2**14  # in all layers together
_ROUNDING = 1e-11


class _Failure(InputError):
    """The module raised an error of its own."""


# By the name of torch's function, and with its parameters.
_ACTIVATIONS: dict[str, Any] = {
    "relu": lambda a, inplace=False: a.activated("relu"),
    "tanh": lambda a: a.activated("tanh"),
    "sigmoid": lambda a: a.activated("sigmoid"),
    "silu": lambda a, inplace=False: a.activated("silu"),
    "softsign": lambda a: a.activated("softsign"),
    "abs": lambda a: a.absolute(),
    "elu": lambda a, alpha=1.0, inplace=False: a.activated("elu") if alpha == 1.0 else None,
    "leaky_relu": lambda a, negative_slope=0.01, inplace=False: a.leaky(negative_slope),
    "hardtanh": lambda a, min_val=-1.0, max_val=1.0, inplace=False: a.clipped(min_val, max_val),
    "clamp": lambda a, min=None, max=None: a.clipped(min, max),
    "clip": lambda a, min=None, max=None: a.clipped(min, max),
}
# SiLU and softsign, written out as a product or a quotient of two signals.
_OF_TWO_SIGNALS = {"mul": Affine.times, "div": Affine.over}


def from_torch(module: Any, inputs: Sequence[str] = (), targets: Sequence[str] = ()) -> Network:
    """Return the network that a torch module computes in evaluation mode.

    The module takes one (batch, n) tensor. Of several outputs, the first is taken.
    """
    torch = require("torch")
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    if isinstance(module, torch.jit.ScriptModule):
        return script_network(io.BytesIO(module.save_to_buffer()), inputs, targets)
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise InputError("a layer is TorchScript; import a TorchScript file of the whole module")
    try:
        return _probed(module, inputs, targets)
    except InputError:
        for name, layer in module.named_modules():
            if isinstance(layer, torch.nn.RNNBase | torch.nn.RNNCellBase):
                raise recurrent(f"layer {name or '(top)'}: {type(layer).__name__}") from None
        raise


def _probed(module: Any, inputs: Sequence[str], targets: Sequence[str]) -> Network:
    with require("torch").no_grad(), _evaluating(module) as running:
        counter = _counted(module, len(inputs), running)
        probe = _Probe(counter.width, counter.used, running)
        value = probe.affine(probe.run(module))
        network = None if value is None else value.network(inputs, targets)
        if network is None or not _agrees(network, module):
            culprit = probe.culprit or f"the forward of {type(module).__name__}"
            raise InputError(f"{culprit} is not supported; {SUPPORTED}")
    return network


def _agrees(network: Network, module: Any) -> bool:
    """Compare the two on random inputs, with nothing intercepted."""
    torch = require("torch")
    like = next(module.parameters(), torch.zeros(0))
    x = torch.from_numpy(np.random.default_rng(0).standard_normal((16, network.sizes[0]))).to(like)
    expected = _rows(_first(module(x)).cpu())
    tolerance = 10 * torch.finfo(like.dtype).eps ** 0.5 * np.abs(expected).max()
    return bool(np.abs(network(_rows(x.cpu())) - expected).max() <= tolerance)


def _counted(module: Any, named: int, running: list[str]) -> "_Probe":
    """Count the unknowns, at the first input width that the module takes."""
    widths = [layer.in_features for layer in module.modules() if hasattr(layer, "in_features")]
    failures = []
    for width in dict.fromkeys(filter(None, [named, *widths])):
        probe = _Probe(width, 0, running)
        try:
            probe.run(module)
        except _Failure as failure:
            failures.append(failure)
        else:
            return probe
    kinds = ", ".join(dict.fromkeys(type(layer).__name__ for layer in module.modules()))
    raise failures[0] if failures else InputError(f"the module has only {kinds}; {SUPPORTED}")


@contextmanager
def _evaluating(module: Any) -> Iterator[list[str]]:
    """Hold the module in evaluation mode, and yield the stack of its layers that are running."""
    running: list[str] = []

    def leave(*_: Any) -> None:
        running.pop()

    with ExitStack() as stack:
        for name, layer in module.named_modules():
            label = f"layer {name} ({type(layer).__name__})" if name else type(layer).__name__
            stack.enter_context(
                layer.register_forward_pre_hook(lambda *_, n=label: running.append(n))
            )
            stack.enter_context(layer.register_forward_hook(leave))
            stack.callback(setattr, layer, "training", layer.training)
        module.eval()
        yield running


class _Probe:
    """One run of a module on `count` unknowns. With a count of 0 it only counts them, in `used`."""

    def __init__(self, width: int, count: int, running: list[str]) -> None:
        if count > MAX_UNITS:
            raise InputError(f"the module is over the limit of {MAX_UNITS:,} units")
        self.width, self.used, self.culprit = width, 0, ""
        self._torch, self._count, self._running = require("torch"), count, running
        self._large = np.outer([1e4, -1e4], np.random.default_rng(0).standard_normal(count))
        self._unknowns: list[Affine] = []

    def run(self, module: Any) -> Tensor:
        """Return the module's first output for the batch."""
        torch, call = self._torch, self._call

        class Intercept(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
            def __torch_function__(
                self, function: Any, _: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                return call(function, *_in_double(torch, [args, kwargs or {}]))

        x = self._unknown(Affine.input(self.width))
        self._running.clear()
        try:
            with Intercept():
                return _first(module(x))
        except InputError:
            raise
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
            cause = str(error).partition("\n")[0]
            raise _Failure(
                f"{self._running[-1]} fails on rows of {self.width} values ({cause}); {SUPPORTED}"
            ) from None

    def affine(self, batch: Tensor) -> Affine | None:
        """Return the function that gave this batch, or None if it is not affine in the unknowns."""
        if not self._is_batch(batch) or not self._is_affine(rows := _rows(batch)):
            return None
        value, start = Affine(rows[0], {}), 1
        for unknown in self._unknowns:
            slopes = (rows[start : start + len(unknown)] - rows[0]).T
            if (np.abs(slopes).max(axis=1) > _ROUNDING * np.abs(rows[0])).any():
                value += unknown.linear(slopes)
            start += len(unknown)
        return value

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if name == "_is_all_true":  # torch.distributions would object to the large values
            return True
        if (value := self._activated(name.removesuffix("_"), args, kwargs)) is not None:
            rows = self._unknown(value).reshape(args[0].shape)
            return args[0].copy_(rows) if name.endswith("_") or kwargs.get("inplace") else rows
        result = function(*args, **kwargs)
        if name in ("float", "to", "type") and self._is_batch(result):
            return args[0] if result.is_floating_point() else result
        first = _first(result)
        if not self.culprit and self._is_batch(first) and not self._is_affine(_rows(first)):
            self.culprit = f"{name.strip('_')} in {self._running[-1]}"
        return result

    def _activated(self, name: str, args: Any, kwargs: dict[str, Any]) -> Affine | None:
        """Return the result of a call, if it is an activation of the batch."""
        if not (args and self._is_batch(args[0])):
            return None
        if name in _OF_TWO_SIGNALS and len(args) == 2 and not kwargs:
            if not self._is_batch(args[1]) or args[0].shape != args[1].shape:
                return None
            if not self._count:
                return Affine.input(args[0][0].numel())
            first, second = map(self.affine, args)
            if first is None or second is None or not (first.terms and second.terms):
                return None
            return _OF_TWO_SIGNALS[name](first, second)
        if name not in _ACTIVATIONS:
            return None
        source = self.affine(args[0]) if self._count else Affine.input(args[0][0].numel())
        if source is None or not source.terms:
            return None
        return _ACTIVATIONS[name](source, *args[1:], **kwargs)

    def _unknown(self, value: Affine) -> Tensor:
        rows = np.zeros((self._count + 3, len(value)))
        if self._count:
            np.fill_diagonal(rows[1 + self.used :], 1.0)
            rows[-2:] = self._large[:, self.used : self.used + len(value)]
            self._unknowns.append(value)
        self.used += len(value)
        return self._torch.from_numpy(rows)

    def _is_batch(self, value: Any) -> bool:
        return isinstance(value, self._torch.Tensor) and value.shape[:1] == (self._count + 3,)

    def _is_affine(self, rows: Array) -> bool:
        with np.errstate(all="ignore"):
            slopes = rows[1:-2] - rows[0]
            size = np.abs(self._large) @ (np.abs(slopes) + np.abs(rows[0])) + np.abs(rows[0])
            return bool(
                (np.abs(rows[0] + self._large @ slopes - rows[-2:]) <= _ROUNDING * size).all()
            )


def _first(output: Any) -> Any:
    while isinstance(output, tuple | list | dict) and output:
        output = next(iter(output.values() if isinstance(output, dict) else output))
    return output


def _rows(batch: Tensor) -> Array:
    return batch.detach().double().numpy().reshape(len(batch), -1).copy()


def _in_double(torch: Any, value: Any) -> Any:
    """Return `value` with each of its floating-point tensors in float64, on the CPU."""
    if isinstance(value, torch.Tensor):
        return value.to("cpu", torch.float64 if value.is_floating_point() else value.dtype)
    if type(value) in (list, tuple):
        return type(value)(_in_double(torch, item) for item in value)
    if type(value) is dict:
        return {key: _in_double(torch, item) for key, item in value.items()}
    return value
