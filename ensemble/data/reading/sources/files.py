"""Paths become open files: folders and archives are looked into, and compression is undone within bounds."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from ensemble.data.reading.table import shown
from ensemble.errors import InputError

Subject = Literal["ratings", "pairs", "titles"]

# Ratings shrink about fivefold. What expands far more than that is not ratings, and would fill the memory.
MAX_EXPANSION = 200
FREE_BYTES = 32 << 20  # any archive may expand to this

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh[1-9]1AY": bz2.open, b"\xfd7zXZ": lzma.open}
_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_DAMAGE = (OSError, EOFError, UnicodeError, NotImplementedError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NOT_DATA = re.compile(r"(^|/)([_~]|\.[^./]|readme|licen[cs]e)", re.IGNORECASE)
_USUAL_NAMES = {
    "ratings": r"(.*[-_])?ratings?([-_.].*)?|u\.data",
    "pairs": r"(pairs|queries)\..*",
    "titles": r"(movies|items|titles|books)\..*|u\.item",
}


@dataclass(frozen=True)
class File:
    name: str
    kind: str  # text, workbook or parquet
    stream: IO[bytes]  # seekable


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > FREE_BYTES + MAX_EXPANSION * packed:
        raise InputError(
            f"{name} expands to more than {MAX_EXPANSION} times its size, which is past the limit. "
            "If you trust it, unpack it yourself or save it as CSV"
        )


class _Bounded(io.RawIOBase):
    """A decompressed stream that stops as soon as it has grown out of proportion to what it has consumed."""

    def __init__(self, name: str, packed: IO[bytes], unpacked: io.BufferedIOBase) -> None:
        self._name, self._packed, self._unpacked = name, packed, unpacked

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            while self.read(1 << 20):
                pass
        return self._unpacked.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        check_expansion(self._name, self._packed.tell(), self._unpacked.tell())
        return count


def _choose(container: str, names: list[str], subject: Subject) -> list[str]:
    """The files to read in a folder or archive: the one with the usual name, the only one, or numbered parts."""
    names = [name for name in names if not _NOT_DATA.search(name)]
    usual = [name for name in names if re.fullmatch(_USUAL_NAMES[subject], PurePosixPath(name).name.lower())]
    chosen = usual or names
    if not chosen:
        raise InputError(f"{container} holds no files to read")
    if len({re.sub(r"\d+", "0", name) for name in chosen}) > 1:
        listed = ", ".join(map(shown, sorted(chosen)[:8]))
        raise InputError(f"{container} holds several files ({listed}). Give the path of the one with the {subject}")
    return sorted(chosen, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])


def _unpack(name: str, stream: IO[bytes], subject: Subject, packed: bool = False) -> Iterator[File]:
    """Files are known by their first bytes, whatever they are called."""
    start = stream.read(8)
    stream.seek(0)
    decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)), None)
    archive = zipfile.ZipFile(stream) if start.startswith(_ZIP) else None
    if archive:
        size = stream.seek(0, io.SEEK_END)
        check_expansion(name, size, sum(member.file_size for member in archive.infolist()))
        # zipfile holds a deflated member to its declared size as it goes, but not the others.
        if any(member.compress_type > zipfile.ZIP_DEFLATED or member.flag_bits & 1 for member in archive.infolist()):
            raise InputError(f"{name} is encrypted or packed in an unusual way. Unpack it first")
    if start.startswith(_OLD_EXCEL) or (archive and _WORKBOOK_PARTS.intersection(archive.namelist())):
        yield File(name, "workbook", stream)
    elif packed and (archive or decompress):
        raise InputError(f"{name} is an archive inside an archive. Unpack it first")
    elif archive:
        for member in _choose(name, [entry for entry in archive.namelist() if not entry.endswith("/")], subject):
            with archive.open(member) as inner:
                yield from _unpack(f"{name}/{shown(member)[1:-1]}", inner, subject, packed=True)
    elif decompress:
        with decompress(stream) as inner:
            yield from _unpack(name, io.BufferedReader(_Bounded(name, stream, inner)), subject, packed=True)
    else:
        yield File(name, "parquet" if start.startswith(_PARQUET + b"\x15") else "text", stream)


def _open(path: str, stack: ExitStack) -> IO[bytes]:
    stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    if path != "-" and stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.SpooledTemporaryFile(FREE_BYTES))  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _expand_folder(path: str, subject: Subject) -> list[str]:
    folder = Path(path)
    if path == "-" or not folder.is_dir():
        return [path]
    names = [entry.name for entry in folder.iterdir() if entry.is_file()]
    return [str(folder / name) for name in _choose(path, names, subject)]


@contextmanager
def open_files(paths: list[str], subject: Subject) -> Iterator[Iterator[File]]:
    """Each file is open until the next is asked for."""
    current = ""

    def files() -> Iterator[File]:
        nonlocal current
        for given in paths:
            current = given
            for path in _expand_folder(os.path.expanduser(given), subject):  # noqa: PTH111 (Path raises on ~name)
                current = "standard input" if path == "-" else path
                yield from _unpack(current, _open(path, stack), subject)
                stack.close()

    with ExitStack() as stack:
        try:
            yield files()
        except FileNotFoundError:
            raise InputError(f"{current}: there is no such file") from None
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut off ({error})"
            raise InputError(f"{current} cannot be read: {cause}") from None
