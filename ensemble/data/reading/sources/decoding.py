"""Text in any encoding becomes what DuckDB reads: UTF-8, with one kind of line end."""

from collections.abc import Callable

from ensemble.data.reading.engine import MAX_LINE
from ensemble.data.reading.sources.files import CHUNK_BYTES, File
from ensemble.data.reading.table import Table, shown
from ensemble.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # by preference; more make wrong guesses on short files


def rewritten(file: File, encoding: str, change: Callable[[str], str] = str) -> File:
    """A copy in UTF-8 with \\n for line ends. `change` gets whole lines."""
    with file.path.open(encoding=encoding) as text, file.new_copy() as (copy, stream):
        while lines := text.read(CHUNK_BYTES) + text.readline(MAX_LINE):
            stream.write(change(lines).encode())
    return copy


def as_utf8(file: File, table: Table) -> File:
    """The file itself if it is in that form already, and otherwise a copy. The table gets its encoding."""
    sample = b""  # the first lines that are not ASCII
    has_returns = False
    with file.path.open("rb") as stream:
        while lines := stream.read(CHUNK_BYTES) + stream.readline(MAX_LINE):
            has_returns = has_returns or b"\r" in lines
            if not sample and not lines.isascii():
                sample = lines + bytes(len(lines) % 2)  # UTF-16 comes in pairs of bytes
    encoding = table.options.encoding or "utf_8"
    if sample and not table.options.encoding:
        from charset_normalizer import from_bytes

        matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")
        if not encoding.startswith("utf"):
            advice = f"If text looks wrong, give {table.option('encoding')}"
            table.notes.append(f"read as {encoding}, since it is not UTF-8. {advice}")
    table.form["encoding"] = encoding.replace("_", "-")
    if encoding == "utf_8" and not has_returns and not sample.startswith(b"\xef\xbb\xbf"):
        return file
    try:
        return rewritten(file, encoding, lambda lines: lines.removeprefix("\ufeff").removesuffix("\x1a"))
    except LookupError:
        raise InputError(f"{shown(encoding)} is not an encoding. Correct {table.option('encoding')}") from None
    except UnicodeError:
        raise InputError(f"{file.name} is not {encoding} text throughout. Give {table.option('encoding')}") from None
