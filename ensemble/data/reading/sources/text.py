"""Delimited text, a block of lines at a time.

Arrow parses a large block in which every line is one full row. Python's csv module takes the others, and so a small
file needs no heavy import, and every row has its exact line number.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any

from ensemble.data.reading.options import ReadOptions, option
from ensemble.data.reading.sources.files import File
from ensemble.data.reading.sources.rows import Heading, Row, is_footer
from ensemble.data.reading.sources.separators import SPACES, find_separator, named_separator
from ensemble.data.reading.table import Column, Table, shown
from ensemble.errors import InputError

FIRST_BLOCK = 1 << 16  # characters
BLOCK = 1 << 25
MAX_LINE = 1 << 24

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # by preference; more make wrong guesses on short files
_ENCODING_SEARCH = 1 << 26  # bytes
_STAND_IN = "\x1f"  # for a separator of several characters, since both parsers want one


def _find_encoding(stream: IO[bytes]) -> str:
    """Judged by the first stretch of the file that is not ASCII."""
    stretches = (stream.read(FIRST_BLOCK) for _ in range(_ENCODING_SEARCH // FIRST_BLOCK))
    sample = next((stretch for stretch in stretches if not stretch.isascii() or not stretch), b"")
    if not sample:
        return "utf_8"
    for _ in range(500):  # end on a whole character
        sample += stream.read(2) if sample[-1] >= 0x80 else b""
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")


def _rest_of_row(name: str, stream: IO[str], block: str) -> str:
    lines = [stream.readline(MAX_LINE)]
    if len(lines[0]) == MAX_LINE:
        raise InputError(f"{name} has a line of over {MAX_LINE:,} characters, so it is not a table")
    quotes = (block.count('"') if '"' in block else 0) + lines[0].count('"')  # searching is faster than counting
    while quotes % 2 and len(lines) < 1000:  # the bound is for a quote that stands alone, as in 12"
        lines.append(stream.readline(FIRST_BLOCK))
        quotes += lines[-1].count('"')
    return "".join(lines)


def _read_blocks(file: File, encoding: str) -> Iterator[str]:
    """Text with \\n for line ends, cut at the end of a line outside quotes."""
    file.stream.seek(0)
    try:
        with io.TextIOWrapper(file.stream, encoding) as stream:
            size = FIRST_BLOCK
            while block := stream.read(size):
                yield block + _rest_of_row(file.name, stream, block)
                size = BLOCK
    except LookupError:
        raise InputError(f"{shown(encoding)} is not an encoding. Correct {option('encoding')}") from None
    except UnicodeError:
        raise InputError(f"{file.name} is not {encoding} text throughout. Give {option('encoding')}") from None


@dataclass(frozen=True)
class _Block:
    text: str
    separator: str  # one character
    where: str
    first_line: int

    @staticmethod
    def of(text: str, separator: str, where: str, first_line: int) -> "_Block":
        if len(separator) > 1 or not separator.isascii():
            text, separator = text.replace(separator, _STAND_IN), _STAND_IN
        elif separator == SPACES and (text[:1] == " " or any(gap in text for gap in ("  ", "\t", " \n", "\n "))):
            text = re.sub(r"[ \t]+", " ", text).replace(" \n", "\n").replace("\n ", "\n").strip(" ")
        return _Block(text, separator, where, first_line)

    def rows(self) -> tuple[list[Row], list[int]]:
        """The rows, and the line on which each starts."""
        spellings: list[tuple[str, Any]] = [(self.text, csv.QUOTE_MINIMAL)]
        if '\\"' in self.text:  # as MySQL and Book-Crossing write a quote
            spellings.append((self.text.replace('\\"', '""'), csv.QUOTE_MINIMAL))
        if self.separator in ("\t", "|", _STAND_IN):  # often written with no thought of quoting
            spellings.append((self.text, csv.QUOTE_NONE))
        for text, quoting in spellings:
            lines = io.StringIO(text)
            reader = csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True)
            rows, starts = [], [self.first_line]
            try:
                for row in reader:
                    rows.append(row)
                    starts.append(self.first_line + reader.line_num)
                return rows, starts[:-1]
            except csv.Error as error:
                cause = error
        line = self.text.split("\n")[starts[-1] - self.first_line]
        raise InputError(f"{self.where} {starts[-1]}: {shown(line)} has a quote out of place or a huge value ({cause})")

    def regular_columns(self, width: int, wanted: Sequence[int], lines: int) -> list[Column] | None:
        """The columns, if Arrow finds one full row on each line."""
        if '"' in self.text and ('\\"' in self.text or f'{self.separator} "' in self.text):
            return None
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        names = [str(column) for column in range(width)]
        types = {names[column]: pa.string() for column in wanted}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(self.text.encode()),
                arrow_csv.ReadOptions(column_names=names, block_size=1 << 22),
                arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != lines:
            return None
        numbers = range(self.first_line, self.first_line + lines)
        return [Column(table[names[column]].combine_chunks(), self.where, numbers, True) for column in wanted]

    def without_footer(self, heading: Heading) -> "_Block":
        """The file's last block, less the empty rows and totals at its end."""
        end = len(self.text.rstrip(f" \n\x1a{self.separator}"))
        start = self.text.rfind("\n", 0, end) + 1
        last = [cell.strip('"') for cell in self.text[start:end].split(self.separator)]
        if is_footer(last):
            heading.note_skipped(f"the last row, {shown(last[0])}")
            return replace(self, text=self.text[:start])
        return replace(self, text=self.text[: self.text.find("\n", end) + 1 or None].rstrip("\x1a"))


def _refuse_other_formats(name: str, text: str, separator: str) -> None:
    if len(re.findall("[\0-\10]", text.replace(separator, ""))) > 5 + len(text) // 100 or text[257:262] == "ustar":
        raise InputError(
            f"{name} is not text, Excel, Parquet, zip, gzip, bzip2 or xz. Unpack it or save it as one of these. "
            f"If it is UTF-16 text, give {option('encoding')}"
        )
    if re.match(r'\s*(\[\s*)?\{\s*["\']|\s*<(\?xml|!doctype|html)|%%MatrixMarket', text, re.IGNORECASE):
        raise InputError(f"{name} is not a table: it starts with {shown(text[:30])}. Save it as CSV, Excel or Parquet")


def text_table(file: File, options: ReadOptions) -> Table:
    encoding = options.encoding or _find_encoding(file.stream)
    texts = _read_blocks(file, encoding)
    text = next(texts, "").removeprefix("\ufeff")
    if hint := re.match(r'"?sep=(.)"?[,;]*(?=\n)', text):  # Excel's
        text = text[hint.end() :]
    separator = named_separator(options.separator) if options.separator else hint[1] if hint else find_separator(text)
    _refuse_other_formats(file.name, text, separator)
    where = f"{file.name}, line"
    heading = Heading.of(_Block.of(text, separator, where, 1).rows()[0], options)

    def batches(wanted: Sequence[int]) -> Iterator[list[Column]]:
        line, current = 1, text
        for following in chain(texts, [""]):
            block = _Block.of(current, separator, where, line)
            block = block if following else block.without_footer(heading)
            lines = block.text.count("\n") + (not block.text.endswith("\n"))
            if line > 1 and (columns := block.regular_columns(heading.width, wanted, lines)):
                yield columns
            else:
                rows, starts = block.rows()
                first = heading.first if line == 1 else 0
                yield heading.columns(rows[first:], where, starts[first:], wanted)
            line, current = line + lines, following

    if encoding in ("cp1252", "latin_1") and not options.encoding:
        heading.notes.append(
            f"read as {encoding}, since it is not UTF-8. If text looks wrong, give {option('encoding')}"
        )
    form = {"format": "text", "encoding": encoding.replace("_", "-"), "separator": separator}
    return Table(file.name, heading.header, heading.width, heading.sample, batches, form, heading.notes)
