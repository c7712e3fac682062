"""Unpacks and packs the archives in which model hubs serve a SavedModel."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO

from tf_plugin._models.files import as_one_line

MOST_BYTES = 20 * 10**9
MOST_MEMBERS = 100_000
# By the names that shutil gives them.
_FORMATS = {
    ".zip": "zip",
    ".tar": "tar",
    ".tar.gz": "gztar",
    ".tgz": "gztar",
    ".tar.bz2": "bztar",
    ".tar.xz": "xztar",
}


def archive_format(path: str) -> str | None:
    return next((name for suffix, name in _FORMATS.items() if path.lower().endswith(suffix)), None)


def unpack(path: str, folder: str) -> None:
    import tensorflow as tf

    extract = _extract_zip if archive_format(path) == "zip" else _extract_tar
    try:
        with as_one_line("read", path), tf.io.gfile.GFile(path, "rb") as file:
            extract(file, folder, _Gate(path))
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise ValueError(
            f"{path} is damaged, or is not the archive that its name says ({cause}): "
            "download it again"
        ) from None
    except (OSError, RuntimeError) as error:  # The second is a password, or an unknown method.
        raise ValueError(
            f"cannot unpack {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def pack(folder: str, destination: str) -> str:
    """Writes an archive beside `folder`, of the kind that `destination` names."""
    return shutil.make_archive(folder, str(archive_format(destination)), folder)


class _Gate:
    """Sees each member before it is written."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._bytes = self._members = 0

    def admits(self, name: str, size: int, is_plain: bool = True) -> bool:
        self._bytes += size
        self._members += 1
        member = PurePosixPath(name)
        if member.is_absolute() or ".." in member.parts:
            raise ValueError(
                f"{self._path} has a member that would land outside its folder: {name}"
            )
        if not is_plain:
            raise ValueError(f"{self._path} has a link or a device, {name}: unpack it yourself")
        if self._bytes > MOST_BYTES or self._members > MOST_MEMBERS:
            raise ValueError(
                f"{self._path} unpacks to more than the limit of {MOST_BYTES // 10**9} GB or "
                f"{MOST_MEMBERS:,} files: unpack it yourself"
            )
        # What macOS adds.
        return not any(
            part in ("__MACOSX", ".DS_Store") or part.startswith("._") for part in member.parts
        )


def _extract_zip(file: IO[bytes], folder: str, gate: _Gate) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            member.filename = member.filename.replace("\\", "/")  # As PowerShell writes them.
        archive.extractall(
            folder, [m for m in archive.infolist() if gate.admits(m.filename, m.file_size)]
        )


def _extract_tar(file: IO[bytes], folder: str, gate: _Gate) -> None:
    with tarfile.open(fileobj=file) as archive:
        # The gate leaves nothing for this filter to find, on a Python that is too old to have it.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        for member in archive:
            if gate.admits(member.name, member.size, member.isfile() or member.isdir()):
                archive.extract(member, folder, set_attrs=False)
