"""Following the text of a TorchScript module's `forward`, with a symbolic input.

The text is parsed, and never compiled or run. Only assignments, conditions on constants, calls
within the archive and the arithmetic in `OPERATORS` have a meaning here, and the work is bounded.
"""

import ast
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.network.exchange.affine import MAX_VALUES_COMPUTED, SUPPORTED, recurrent
from ct_adapt.network.exchange.torchscript.operators import OPERATORS, Signal
from ct_adapt.network.exchange.torchscript.pickles import Module, as_key, widened

MAX_CODE_BYTES = 2**20
MAX_STEPS = 200_000
_MAX_CALL_DEPTH = 32
_RECURRENT = ("lstm", "gru", "rnn_")  # how the names of such operators begin

Variables = dict[str, Any]


class LimitError(InputError):
    """The program takes too much work to read."""


class _Unsupported(NamedTuple):
    """What no network can compute. It is an error only if the output depends on it."""

    cause: str

    def error(self) -> InputError:
        return InputError(f"{self.cause} is not supported; {SUPPORTED}")


class _Name(NamedTuple):
    """A dotted name that is not a variable's: an operator, or a function in the archive."""

    text: str


class _Method(NamedTuple):
    module: Module
    name: str


class Program:
    """The code and the constants of an archive. `supported` counts the operators that applied."""

    def __init__(self, members: Mapping[str, bytes], constants: tuple[Any, ...]) -> None:
        self._code = {name: text for name, text in members.items() if name.endswith(".py")}
        if sum(map(len, self._code.values())) > MAX_CODE_BYTES:
            raise InputError(f"its code is over the limit of {MAX_CODE_BYTES >> 20} MiB")
        self._constants = Module("CONSTANTS", {f"c{i}": c for i, c in enumerate(constants)})
        self._definitions: dict[str, dict[str, Any]] = {}
        self._running: list[str] = []
        self._steps = self._computed = self.supported = 0

    def required_inputs(self, module: Module) -> int:
        """Return how many arguments of `forward` have no default."""
        arguments = self._method(module, "forward").args
        return len(arguments.args) - len(arguments.defaults) - 1

    def output(self, module: Module, inputs: list[Signal]) -> Signal:
        """Return the module's output, or the first of several."""
        for statement in self._definition(module.kind).body:
            match statement:
                case ast.Assign([ast.Name("__forward_hooks__" | "__forward_pre_hooks__")]):
                    raise _Unsupported("a hook on the module").error()
        self._running, self.supported = [], 0
        value = self._call(_Method(module, "forward"), inputs, {})
        while type(value) in (tuple, list, dict) and value:
            self._step()
            value = next(iter(value.values() if isinstance(value, dict) else value))
        if not isinstance(self._known(value), Signal):
            raise InputError("the network's output does not depend on its input")
        return value

    def _definition(self, name: str) -> Any:
        file, _, last = name.rpartition(".")
        if file not in self._definitions:
            body = ast.parse(self._code[f"code/{file.replace('.', '/')}.py"].decode()).body
            self._definitions[file] = {getattr(part, "name", ""): part for part in body}
        return self._definitions[file][last]

    def _method(self, module: Module, name: str) -> Any:
        for part in self._definition(module.kind).body:
            self._step()
            if isinstance(part, ast.FunctionDef) and part.name == name:
                return part
        raise InputError(f"{_short(module.kind)} has no method {name}")

    def _step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > MAX_STEPS or len(self._running) > _MAX_CALL_DEPTH:
            raise LimitError("its code is over the limit: it takes too many steps")

    def _count(self, values: int) -> None:
        self._computed += values
        if self._computed > MAX_VALUES_COMPUTED:
            raise LimitError("its code is over the limit: it has too many wide operations")

    def _unsupported(self, what: str) -> _Unsupported:
        return _Unsupported(f"{what} in {self._running[-1]}" if self._running else what)

    def _fault(self, value: Any) -> _Unsupported | None:
        if isinstance(value, Signal) and value.is_stale:
            return self._unsupported("changing a part or a view of a tensor in place")
        return value if isinstance(value, _Unsupported) else None

    def _known(self, value: Any) -> Any:
        if fault := self._fault(value):
            raise fault.error()
        return value

    def _follow(self, statements: list[ast.stmt], variables: Variables) -> None:
        """Follow the statements. What they return becomes the variable "return"."""
        for statement in statements:
            self._step()
            match statement:
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self._value(value, variables), variables)
                case ast.If(test, body, otherwise):
                    condition = self._known(self._value(test, variables))
                    if not isinstance(condition, bool):
                        raise self._unsupported("a condition on a tensor").error()
                    self._follow(body if condition else otherwise, variables)
                case ast.Return(ast.expr() as value):
                    variables["return"] = self._value(value, variables)
                case ast.Expr(value):
                    self._value(value, variables)
                case ast.Pass():
                    pass
                case _:
                    raise self._unsupported(f"`{type(statement).__name__.lower()}`").error()
            if "return" in variables:
                return

    def _assign(self, target: ast.expr, value: Any, variables: Variables) -> None:
        self._step()
        match target:
            case ast.Name(name):
                variables[name] = value
            case ast.Tuple(targets):
                values = [value] * len(targets) if isinstance(value, _Unsupported) else value
                if len(values) != len(targets):
                    values = [self._unsupported("this split")] * len(targets)
                for part, item in zip(targets, values, strict=True):
                    self._assign(part, item, variables)
            case ast.Attribute(_, name):
                raise recurrent(f"{self._running[-1]} keeps {name} from one call to the next")
            case _:
                raise self._unsupported("assigning to an item").error()

    def _value(self, node: ast.expr, variables: Variables) -> Any:
        self._step()
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                known = {"CONSTANTS": self._constants, "inf": math.inf}
                return variables.get(name, known.get(name, _Name(name)))
            case ast.UnaryOp(ast.USub(), operand):
                return self._apply("neg", [self._value(operand, variables)], {})
            case ast.List(items):
                return [self._value(item, variables) for item in items]
            case ast.Tuple(items):
                return tuple(self._value(item, variables) for item in items)
            case ast.Dict(keys, items):
                return {
                    as_key(key and self._value(key, variables)): self._value(item, variables)
                    for key, item in zip(keys, items, strict=True)
                }
            case ast.Subscript(owner, key):
                items, index = self._value(owner, variables), self._value(key, variables)
                fault = self._fault(items) or self._fault(index)
                return fault or items[as_key(index)]
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr"), [owner, ast.Constant(str(name))]
            ):
                return self._attribute(self._value(owner, variables), name)
            case ast.Call(ast.Name("annotate" | "unchecked_cast"), [_, value]):
                return self._value(value, variables)
            case ast.Call(ast.Name("uninitialized" | "print")):
                return None
            case ast.Call(function, arguments, keywords):
                return self._call(
                    self._value(function, variables),
                    [self._value(argument, variables) for argument in arguments],
                    {str(word.arg): self._value(word.value, variables) for word in keywords},
                )
        raise self._unsupported(f"this expression ({type(node).__name__})").error()

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _Name):
            return _Name(f"{owner.text}.{name}"[:1000])
        if not isinstance(owner, Module):
            raise self._unsupported(f"the attribute {name}").error()
        if name == "training":  # the network is read in evaluation mode
            return False
        return owner.attributes.get(name, _Method(owner, name))

    def _call(self, function: Any, arguments: list[Any], options: Variables) -> Any:
        if isinstance(function, _Method):
            definition = self._method(*function)
            arguments, name = [function.module, *arguments], _short(function.module.kind)
        elif function.text.startswith("__torch__."):
            definition, name = self._definition(function.text), _short(function.text)
            if not isinstance(definition, ast.FunctionDef):
                raise self._unsupported(f"making a {name}").error()
        else:
            return self._operator(function.text, arguments, options)
        names, defaults = [a.arg for a in definition.args.args], definition.args.defaults
        self._step(len(names))
        variables = {
            name: self._value(default, {})
            for name, default in zip(names[::-1], defaults[::-1], strict=False)
        }
        variables |= dict(zip(names, arguments, strict=False)) | options
        self._running.append(name)
        self._follow(definition.body, variables)
        self._running.pop()
        return variables.get("return")

    def _operator(self, full_name: str, arguments: list[Any], options: Variables) -> Any:
        """Apply an operator. One that is unknown is an error at once if it may change anything."""
        library, _, name = full_name.rpartition(".")
        if name == "RaiseException":
            raise InputError(f"{self._running[-1]} raises an error on such an input")
        if name.startswith(_RECURRENT):
            raise recurrent(f"it calls {name}")
        if library in ("", "torch", "ops.prim") and name in OPERATORS and "out" not in options:
            return self._apply(name, arguments, options)
        target = arguments[0] if arguments else None
        if name.endswith("_") and isinstance(target, Signal):
            result = self._known(self._apply(name[:-1], arguments, options))
            target.overwrite(result)
            return target
        if name.endswith("_") and isinstance(target, _Unsupported):
            raise target.error()
        if name == "copy_" and isinstance(target, np.ndarray):
            raise recurrent(f"{self._running[-1]} writes to a tensor that it keeps")
        is_pure = library == "torch" and not name.endswith("_") and "out" not in options
        if not is_pure or isinstance(target, list | dict):
            raise self._unsupported(name).error()
        return self._apply(name, arguments, options)

    def _apply(self, name: str, arguments: list[Any], options: Variables) -> Any:
        for argument in (*arguments, *options.values()):
            for item in argument if type(argument) in (list, tuple) else [argument]:
                self._step()
                if fault := self._fault(item):
                    return fault
        if name not in OPERATORS:
            return self._unsupported(name)
        arguments = [self._operand(argument) for argument in arguments]
        options = {key: self._operand(option) for key, option in options.items()}
        try:
            result = OPERATORS[name](*arguments, **options)
        except InputError as error:  # a limit
            return self._unsupported(f"{name} ({error})")
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
            return self._unsupported(f"this use of {name}")
        for item in result if isinstance(result, list) else [result]:
            self._count(item.value.size if isinstance(item, Signal) else np.size(item))
        self.supported += 1
        return result

    def _operand(self, value: Any) -> Any:
        """Return an argument with its tensors in float64."""
        is_list = type(value) in (list, tuple)
        items = list(value) if is_list else [value]
        for i, item in enumerate(items):
            if isinstance(item, np.ndarray):
                self._count(item.size)
                items[i] = widened(item)
        return items if is_list else items[0]


def _short(name: str) -> str:
    return name.rpartition(".")[2]
