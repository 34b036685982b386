"""The zip files in which torch and Stable-Baselines3 save networks."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.network.settings import MAX_FILE_BYTES

MAX_MEMBERS = 100_000


def unzipped(file: Path | io.BytesIO) -> dict[str, bytes]:
    """Return each member by its name, once its checksum matches. Torch does not check them."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS:
                raise InputError(f"it is over the limit of {MAX_MEMBERS:,} members")
            if sum(member.file_size for member in members) > MAX_FILE_BYTES:
                raise InputError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB unpacked")
            if not any(member.CRC for member in members):  # torch can be told to write none
                for member in members:
                    del member.CRC
            contents = {}
            for member in members:
                with archive.open(member) as content:
                    contents[member.filename] = content.read(member.file_size + 1)
            return contents
    except InputError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
        *(EOFError, OSError, RuntimeError, ValueError, OverflowError),
    ) as error:
        raise InputError(f"it is damaged: {str(error)[:200]}") from None


def zipped(members: Mapping[str, bytes]) -> io.BytesIO:
    """Return a new archive, so that another reader sees exactly the bytes that were checked."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    file.seek(0)
    return file


def is_torchscript(path: Path) -> bool:
    """Return True if the file is an archive that `torch.jit.save` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except (zipfile.BadZipFile, OSError, RuntimeError, ValueError, OverflowError):
        return False
