"""Decoders for a bag's message types, from the definitions in it or else from those installed."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ct_adapt.errors import InputError
from ct_adapt.signals.control_types import CONTROL_TYPES

MAX_DEFINITION_BYTES = 2**20
# Where a bag holds no definitions, these are tried in turn: the standard types of a distribution,
# and a version of control_msgs. With None, a sourced workspace's version comes first.
VERSIONS = (
    (Stores.LATEST, None),
    (Stores.ROS2_HUMBLE, 0),
    (Stores.ROS2_HUMBLE, 1),
    (Stores.ROS2_FOXY, 2),
)
_MAX_FIELDS = 20_000  # of one type, with its fixed arrays of strings and messages spelt out
_TYPE_NAME = re.compile(r"[A-Za-z]\w*(/[A-Za-z]\w*){2}", re.ASCII)
_IDL_SEPARATOR = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)
_IDL_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)  # such as #include


def ros2_name(type_name: str) -> str:
    """Return `sensor_msgs/msg/Imu` for `sensor_msgs/Imu` too."""
    return type_name.replace("/", "/msg/") if type_name.count("/") == 1 else type_name


@lru_cache(maxsize=256)
def typestore_for(
    type_name: str, definition: str, encoding: str, version: int = 0, ros2_header: bool = False
) -> Typestore:
    """Return a store that can decode this type, whose `encoding` is cdr or ros1.

    `definition` is .msg or IDL text, or empty. What it lacks comes from `VERSIONS[version]`. To
    convert a ROS 1 message, rosbags needs the header of ROS 2, which has no sequence number.
    """
    if not _TYPE_NAME.fullmatch(type_name) or len(definition) > MAX_DEFINITION_BYTES:
        raise InputError(f"the message type {type_name[:80]!r} is not valid")
    try:
        types = _parse(type_name, definition)
        if ros2_header:
            types.pop("std_msgs/msg/Header", None)
        _add_and_count_fields(type_name, types, {}, version)
        if encoding == "cdr":
            types = {
                name: (constants, [(field, _with_unsigned_bytes(*kind)) for field, kind in fields])
                for name, (constants, fields) in types.items()
            }
        store = get_typestore(Stores.EMPTY)
        store.register({name: t for name, t in types.items() if name not in store.fielddefs})
        store.get_msgdef(type_name)
    except InputError:
        raise
    except Exception as error:  # rosbags parses the text and generates code: any error may come
        cause = " ".join(str(error).split())
        raise InputError(f"the definition of {type_name} is not valid: {cause:.200}") from None
    return store


def _parse(type_name: str, definition: str) -> dict[str, Any]:
    if not definition.strip():
        return {}
    if not re.search(r"^\s*module\s+\w+\s*\{", definition, re.MULTILINE):
        return dict(get_types_from_msg(definition, type_name))
    parts = filter(str.strip, _IDL_SEPARATOR.split(_IDL_DIRECTIVE.sub("", definition)))
    return {name: fields for part in parts for name, fields in get_types_from_idl(part).items()}


def _with_unsigned_bytes(kind: Nodetype, detail: Any) -> tuple[Nodetype, Any]:
    """A `byte` is signed in ROS 1, and so in rosbags, but unsigned in ROS 2."""
    if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
        return kind, (_with_unsigned_bytes(*detail[0]), detail[1])
    return kind, ("uint8", 0) if kind == Nodetype.BASE and detail[0] == "byte" else detail


def _add_and_count_fields(
    type_name: str, types: dict[str, Any], counts: dict[str, int], version: int
) -> int:
    """Add to `types` whatever this type needs and lacks, and refuse one that is too large."""
    if type_name not in counts:
        if type_name not in types:
            types[type_name] = _installed(type_name, version)
        count = 1
        for _, (kind, detail) in types[type_name][1]:
            repeats = detail[1] if kind == Nodetype.ARRAY else 1
            if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
                kind, detail = detail[0]
            if kind == Nodetype.NAME:
                count += repeats * _add_and_count_fields(detail, types, counts, version)
            else:
                count += repeats if "string" in detail[0] else 1
        if count > _MAX_FIELDS:
            raise InputError(f"{type_name} is over the limit of {_MAX_FIELDS:,} fields")
        counts[type_name] = count
    return counts[type_name]


def _installed(type_name: str, version: int) -> Any:
    """Bags from Humble and before hold no definitions: use the standard or installed ones."""
    store, control_version = VERSIONS[version]
    standard = get_typestore(store).fielddefs
    if type_name in standard:
        return standard[type_name]
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    paths = (Path(p, "share", type_name + suffix) for p in prefixes for suffix in (".msg", ".idl"))
    path = next(filter(Path.is_file, paths), None)
    texts = CONTROL_TYPES.get(type_name.removeprefix("control_msgs/msg/"))
    if texts and not (path and control_version is None):
        return _parse(type_name, texts[min(control_version or 0, len(texts) - 1)])[type_name]
    if path:
        return _parse(type_name, path.read_text(encoding="utf-8"))[type_name]
    raise InputError(
        f"the bag holds no definition of {type_name}; source the workspace that defines it"
    )
