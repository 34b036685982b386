"""What a kernel's cache depends on.

Numba looks only at a kernel's own file, so its cache goes stale when a callee or a constant in
another file changes. Here each cache is named after that file and all that it imports from the
package, directly or not.
"""

import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# Parsing every file would slow each start. A test holds this pattern to Python's own parser.
_IMPORT = re.compile(rb"^(?:from|import) (ct_adapt[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)
_DIGITS = 8


@cache
def digest(source: Path) -> str:
    """Return a short hash of a file and of all that it imports from the package."""
    files = [source]
    for file in files:
        files += [imported for imported in imports(file) if imported not in files]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:_DIGITS]


@cache
def imports(file: Path) -> list[Path]:
    """Return the package's files that this one imports at its top level."""
    modules = []
    for module, names in _IMPORT.findall(file.read_bytes()):
        modules += [module, *(module + b"." + name for name in re.findall(rb"\w+", names))]
    stems = (module.decode().replace(".", "/") for module in dict.fromkeys(modules))
    paths = (_ROOT / f"{stem}{ending}" for stem in stems for ending in (".py", "/__init__.py"))
    return [path for path in paths if path.is_file()]


@cache
def remove_stale_files(folder: Path, source: Path) -> None:
    """Delete from a cache folder the kernels of `source` that were compiled from other sources."""
    for file in folder.glob(f"{source.stem}.*_{'[0-9a-f]' * _DIGITS}-*.nb[ic]"):
        if f"_{digest(source)}-" not in file.name:
            with suppress(OSError):  # another process was first
                file.unlink()
