"""A script that prints what xacro makes of a file. Its arguments are the path, and JSON.

xacro hands each `${...}` and `$(eval ...)` to Python's `eval`, from which a file can reach the
whole machine. Here `evaluate` takes its place: it walks the expression itself, and knows only
arithmetic, data, and xacro's own functions. Should xacro find another way to `eval`, an audit
hook refuses it.
"""

import ast
import contextlib
import json
import operator
import resource
import sys
from collections import ChainMap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

MAX_MEMORY = 2**30  # bytes

OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
DATA = (bool, int, float, str, list, tuple, dict)
METHODS = {
    *("append", "copy", "count", "extend", "get", "index", "items", "keys", "pop", "update"),
    *("values", "endswith", "find", "format", "isdigit", "join", "lower", "lstrip", "replace"),
    *("rsplit", "rstrip", "split", "startswith", "strip", "upper"),
}
# Of xacro's namespace `python`. `vars` and `type` would lead to the interpreter's insides.
BUILTINS = {
    *("True", "False", "abs", "all", "any", "bool", "dict", "divmod", "enumerate", "filter"),
    *("float", "frozenset", "int", "isinstance", "len", "list", "map", "max", "min", "ord"),
    *("range", "repr", "reversed", "round", "set", "slice", "sorted", "str", "sum", "tuple", "zip"),
}


def evaluate(text: str, names: Any) -> Any:
    """Return the value of an expression. `names[name]` gives each name's."""
    return _value(ast.parse(text.strip(), mode="eval").body, names)


def _value(node: ast.expr | None, names: Any) -> Any:
    def value(part: ast.expr | None) -> Any:
        return _value(part, names)

    match node:
        case None:
            return None
        case ast.Constant():
            return node.value
        case ast.Name(id=name) if not name.startswith("__"):
            try:
                return names[name]
            except KeyError:
                raise NameError(f"name {name!r} is not defined") from None
        case ast.UnaryOp() if type(node.op) in OPERATORS:
            return OPERATORS[type(node.op)](value(node.operand))
        case ast.BinOp() if type(node.op) in OPERATORS:
            return OPERATORS[type(node.op)](value(node.left), value(node.right))
        case ast.BoolOp():
            for part in node.values:
                if bool(result := value(part)) == isinstance(node.op, ast.Or):
                    break
            return result
        case ast.Compare():
            left = value(node.left)
            for test, part in zip(node.ops, node.comparators, strict=True):
                if not OPERATORS[type(test)](left, left := value(part)):
                    return False
            return True
        case ast.IfExp():
            return value(node.body if value(node.test) else node.orelse)
        case ast.List():
            return [value(part) for part in node.elts]
        case ast.Tuple():
            return tuple(value(part) for part in node.elts)
        case ast.Dict():
            return {value(k): value(v) for k, v in zip(node.keys, node.values, strict=True)}
        case ast.Subscript():
            return value(node.value)[value(node.slice)]
        case ast.Slice():
            return slice(value(node.lower), value(node.upper), value(node.step))
        case ast.Attribute():
            return _attribute(value(node.value), node.attr)
        case ast.Call():
            named: dict[str, Any] = {}
            for word in node.keywords:
                named.update({word.arg: value(word.value)} if word.arg else value(word.value))
            return value(node.func)(*map(value, node.args), **named)
        case ast.ListComp() | ast.GeneratorExp():
            return [_value(node.elt, scope) for scope in _scopes(node.generators, names)]
        case ast.JoinedStr():
            return "".join(map(value, node.values))
        case ast.FormattedValue(conversion=-1):
            return format(value(node.value), value(node.format_spec) or "")
    raise ValueError(f"`{ast.unparse(node)}` is not allowed, since reading a file runs no code")


def _attribute(owner: Any, name: str) -> Any:
    if name in METHODS and isinstance(owner, DATA):
        return getattr(owner, name)
    if isinstance(owner, dict) and not name.startswith("__"):  # a namespace, or YAML
        return evaluate(name, owner)
    raise ValueError(f"`.{name}` is not allowed, since reading a file runs no code")


def _scopes(loops: list[ast.comprehension], names: Any) -> Iterator[Any]:
    """Yield the names in each turn of a comprehension."""
    if not loops:
        yield names
        return
    loop = loops[0]
    for item in _value(loop.iter, names):
        if isinstance(loop.target, ast.Tuple):
            own = dict(zip(map(ast.unparse, loop.target.elts), item, strict=True))
        else:
            own = {ast.unparse(loop.target): item}
        scope = ChainMap(own, names)
        if all(_value(test, scope) for test in loop.ifs):
            yield from _scopes(loops[1:], scope)


def find_package(name: str, file: Path) -> str:
    """Return a package's folder: the file's own package, an installed one, or one beside it."""
    for folder in file.parents:
        manifest = folder / "package.xml"
        if manifest.is_file() and ElementTree.parse(manifest).findtext("name") == name:
            return str(folder)
    with contextlib.suppress(KeyError, OSError, ValueError):  # not in a sourced ROS
        return sys.modules["ament_index_python"].get_package_share_directory(name)
    for folder in file.parents:
        if (folder / name).is_dir():
            return str(folder / name)
    raise LookupError(f"the package {name!r} is neither in a sourced ROS nor beside the file")


def _refuse_code(event: str, _: Any) -> None:
    if event == "exec":
        raise RuntimeError("it would run code")


def expand(file: Path, arguments: dict[str, str]) -> str:
    """Return the URDF. After this, the process can run no new code."""
    import xacro
    from xacro import substitution_args

    # An import runs code too, so what xacro would import later is imported now.
    for module in ("yaml", "ament_index_python", "unicodedata", "xml.dom.expatbuilder"):
        with contextlib.suppress(ImportError):
            import_module(module)
    builtins = xacro._global_symbols["python"]
    for name in builtins.keys() - BUILTINS:
        dict.pop(builtins, name)
    builtins.update(type=lambda value: next(kind for kind in DATA if isinstance(value, kind)))
    plain = {kind.__name__: kind for kind in DATA}
    xacro.safe_eval = lambda text, names, _=None: evaluate(text, names)
    substitution_args.eval = lambda text, _, names: evaluate(text, ChainMap(names, plain))
    substitution_args._eval_find = lambda name: find_package(name, file)
    substitution_args._eval_dict["find"] = substitution_args._eval_find
    sys.addaudithook(_refuse_code)
    return xacro.process_file(str(file), mappings=arguments).toxml()


if __name__ == "__main__":
    with contextlib.suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    try:
        print(expand(Path(sys.argv[1]), json.loads(sys.argv[2])))
    except Exception as error:  # whatever a file's expressions raise
        cause = " ".join(str(error).split()) or type(error).__name__
        if "Undefined substitution argument" in cause:
            cause += "; give it as NAME:=VALUE"
        sys.exit(cause)
