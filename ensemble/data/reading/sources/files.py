"""Paths become plain files: folders and archives are looked into, and compression is undone within bounds."""

import bz2
import csv
import gzip
import lzma
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ensemble.data.reading.options import Purpose
from ensemble.data.reading.table import listed
from ensemble.errors import InputError
from ensemble.text import printable

# Ratings shrink about fivefold. What expands far more than that is not ratings, and would fill the disk or the memory.
MAX_EXPANSION = 200
FREE_BYTES = 32 << 20  # any archive may expand to this
CHUNK_BYTES = 1 << 20

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh[1-9]1AY": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (
    OSError,
    EOFError,
    UnicodeError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    csv.Error,
)
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NOT_DATA = re.compile(r"(^|/)([_~]|\.[^./]|readme|licen[cs]e)|\.(sh|pl|py|r|md|html|pdf)$", re.IGNORECASE)
_NUMBER_IN_NAME = re.compile(r"(?<=/)[^/=]+=[^/]*/|[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32}|\d+")  # or a partition


@dataclass(frozen=True)
class File:
    name: str  # as the user knows it
    path: Path  # the file itself, or a copy in the scratch folder
    scratch: Path  # a folder that lasts until reading is done

    def start(self, size: int) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(size)

    @contextmanager
    def new_copy(self, name: str | None = None) -> Iterator[tuple["File", IO[bytes]]]:
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as stream:
            yield File(name or self.name, Path(stream.name), self.scratch), stream

    def copied(self, content: IO[bytes], name: str | None = None, packed: IO[bytes] | None = None) -> "File":
        """A copy of `content`. It stops as soon as it has grown out of proportion to what it has read of `packed`."""
        with self.new_copy(name) as (copy, stream):
            while chunk := content.read(CHUNK_BYTES):
                stream.write(chunk)
                if packed:
                    check_expansion(self.name, packed.tell(), stream.tell())
        return copy


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > FREE_BYTES + MAX_EXPANSION * packed:
        raise InputError(
            f"{name} expands to more than {MAX_EXPANSION} times its size, which is past the limit. "
            "If you trust it, unpack it yourself or save it as CSV"
        )


@contextmanager
def naming_faults(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{name}: there is no such file") from None
    except _DAMAGE as error:
        detail = re.sub(r' in file ".*?"', "", str(error).partition("\n")[0])  # DuckDB names the copy
        cause = getattr(error, "strerror", None) or f"it is damaged or cut off ({detail})"
        raise InputError(f"{name} cannot be read: {cause}") from None


def _choose(container: str, names: list[str], purpose: Purpose) -> list[str]:
    """The files to read in a folder or archive: the one with the usual name, the only one, or numbered parts."""
    names = sorted(name for name in names if not _NOT_DATA.search(name))
    usual = [name for name in names if re.fullmatch(purpose.usual_files, PurePosixPath(name).name.lower())]
    chosen = usual or names
    if not chosen:
        raise InputError(f"{container} holds no files to read")
    if len({_NUMBER_IN_NAME.sub("0", f"/{name}") for name in chosen}) > 1:
        raise InputError(
            f"{container} holds several files ({listed(chosen, 8)}). "
            f"Give the path of the one with the {purpose.noun}, unpacked if it is in an archive"
        )
    return sorted(chosen, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])


def _files_under(folder: Path) -> Iterator[Path]:
    """A folder's own files, and those of its partitions, such as `year=2020`."""
    for entry in folder.iterdir():
        if entry.is_file():
            yield entry
        elif "=" in entry.name and entry.is_dir() and not entry.is_symlink():
            yield from _files_under(entry)


def _is_archive(file: File) -> bool:
    """Whether it is a zip that is not a workbook. Any zip is held to the limit of expansion."""
    if file.start(4) != b"PK\x03\x04":
        return False
    with zipfile.ZipFile(file.path) as archive:
        members = archive.infolist()
    check_expansion(file.name, file.path.stat().st_size, sum(member.file_size for member in members))
    # zipfile holds a deflated member to its declared size as it goes, but not the others.
    if any(member.compress_type > zipfile.ZIP_DEFLATED or member.flag_bits & 1 for member in members):
        raise InputError(f"{file.name} is encrypted or packed in an unusual way. Unpack it first")
    return not _WORKBOOK_PARTS.intersection(member.filename for member in members)


def _unpacked(file: File, purpose: Purpose, is_inner: bool = False) -> Iterator[File]:
    """Files are known by their first bytes, whatever they are called."""
    start = file.start(8)
    decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)), None)
    if not decompress and not _is_archive(file):
        yield file
    elif is_inner:
        raise InputError(f"{file.name} is an archive inside an archive. Unpack it first")
    elif decompress:
        with file.path.open("rb") as packed, decompress(packed) as content:
            yield from _unpacked(file.copied(content, packed=packed), purpose, is_inner=True)
    else:
        with zipfile.ZipFile(file.path) as archive:
            for member in _choose(file.name, [name for name in archive.namelist() if name[-1:] != "/"], purpose):
                with archive.open(member) as content:
                    copy = file.copied(content, f"{file.name}/{printable(member)}")
                yield from _unpacked(copy, purpose, is_inner=True)


def plain_files(given: str, purpose: Purpose, scratch: Path) -> list[File]:
    """The files that a path stands for, in order."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path raises on ~name)
    if given != "-" and path.is_dir():
        with naming_faults(given):
            names = [entry.relative_to(path).as_posix() for entry in _files_under(path)]
        parts = [str(path / name) for name in _choose(given, names, purpose)]
        return [file for part in parts for file in plain_files(part, purpose, scratch)]
    file = File("standard input" if given == "-" else given, path.absolute(), scratch)
    with naming_faults(file.name):
        if given == "-":
            file = file.copied(sys.stdin.buffer)
        elif not path.is_file() or re.search(r"[*?\[\ud800-\udfff]", str(file.path)):
            with path.open("rb") as content:  # a pipe, or a name that DuckDB would take for a pattern
                file = file.copied(content)
        return list(_unpacked(file, purpose))
