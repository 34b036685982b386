"""Files: atomic writes, YAML, and the checksummed `.npz` archives of models and posteriors."""

import hashlib
import io
import json
import math
import os
import secrets
import zipfile
import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from ct_adapt.errors import InputError

PathLike = str | os.PathLike[str]

MAX_ARCHIVE_BYTES = 512 * 2**20
MAX_ARCHIVE_ARRAYS = 4096
MAX_YAML_BYTES = 4 * 2**20
MAX_YAML_VALUES = 10**6
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # the container
    *(ValueError, KeyError, TypeError, OverflowError, SyntaxError, TokenError),  # its members
)


def existing_file(path: PathLike, kind: str) -> Path:
    """Return `path`, or say that this `kind` of file is not there."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{kind} {path} " + ("is not a file" if path.exists() else "not found"))
    return path


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Refuse outputs that are one of the inputs, or that lie inside an input such as a bag."""
    sources = [Path(source) for source in inputs if Path(source).exists()]
    for output in outputs:
        target = Path(output).resolve()
        for source in sources:
            if any(p.exists() and p.samefile(source) for p in (target, *target.parents)):
                raise InputError(f"{output} would write over the input {source}; choose another")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once the block has written it whole."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it exists and is not a file")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


class _UniqueKeyLoader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, Hashable):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"{key.value!r} is given twice (line {line})")
                seen.add(key.value)
        return node


def read_yaml(path: PathLike, kind: str) -> dict[str, Any]:
    """Return the mapping in a YAML file."""
    path = existing_file(path, kind)
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{kind} {path} is over the limit of {MAX_YAML_BYTES >> 20} MiB")
    try:
        content = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"{kind} {path} is not valid YAML: {cause}") from None
    if not isinstance(content, dict):
        raise InputError(f"{kind} {path} must hold `name: value` lines")
    values: list[Any] = [content]
    for value in values:  # aliases let a small file stand for a huge one
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > MAX_YAML_VALUES:
            raise InputError(f"{kind} {path} is over the limit of {MAX_YAML_VALUES:,} values")
    return content


def save_archive(
    path: PathLike,
    kind: str,
    version: int,
    metadata: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """Write arrays and JSON metadata atomically, with their format version and a checksum."""
    header = {**metadata, "kind": kind, "format_version": version}
    header["sha256"] = _checksum(json.loads(json.dumps(header)), arrays)
    members: dict[str, Any] = {**arrays, "metadata": np.array(json.dumps(header))}
    if sum(array.nbytes for array in members.values()) > MAX_ARCHIVE_BYTES - 2**20:
        raise InputError(f"the {kind} is over the limit of {MAX_ARCHIVE_BYTES >> 20} MiB")
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **members)


def load_archive(
    path: PathLike, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the metadata and arrays of a whole, unedited archive of format `version` or older."""
    path = existing_file(path, kind)
    try:
        arrays = _read_members(path)
        header = json.loads(str(arrays.pop("metadata")))
        found_kind, found_version = header["kind"], int(header["format_version"])
        checksum = header.pop("sha256")
    except InputError as error:
        raise InputError(f"{kind} {path} {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or is not a ct_adapt {kind}: {error}") from None
    if found_kind != kind:
        raise InputError(f"{path} holds a {found_kind}, not a {kind}")
    if found_version > version:
        raise InputError(f"{kind} {path} has format {found_version}; upgrade ct_adapt to read it")
    if checksum != _checksum(header, arrays):
        raise InputError(f"{kind} {path} was edited or damaged: its checksum does not match")
    return header, arrays


def archive_kind(path: PathLike) -> str:
    """Return the kind that an archive states; nothing if it is none, which loading explains."""
    try:
        return str(json.loads(str(_read_members(Path(path))["metadata"]))["kind"])
    except _DAMAGE:
        return ""


def _read_members(path: Path) -> dict[str, NDArray[Any]]:
    """Read every array, checking each declared size before any memory is taken for it."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > MAX_ARCHIVE_ARRAYS:
            raise InputError(f"is over the limit of {MAX_ARCHIVE_ARRAYS} arrays")
        if sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
            raise InputError(f"is over the limit of {MAX_ARCHIVE_BYTES >> 20} MiB")
        for member in members:
            with archive.open(member) as file:
                content = io.BytesIO(file.read(member.file_size))
            np.lib.format.read_magic(content)
            shape, _, dtype = np.lib.format.read_array_header_1_0(content)
            if math.prod(shape) * dtype.itemsize != member.file_size - content.tell():
                raise ValueError(f"{member.filename} is not of the size that it declares")
            content.seek(0)
            arrays[member.filename.removesuffix(".npy")] = np.load(content, allow_pickle=False)
    return arrays


def _checksum(header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
