"""Archives, folders, workbooks and Parquet."""

import bz2
import gzip
import io
import lzma
import struct
import sys
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from ensemble.data.reading import ReadOptions, read_ratings
from ensemble.errors import InputError

CSV = b"user,item,rating\n1,10,4\n2,10,2.5\n"
ROWS = [("1", "10", 4), ("2", "10", 2.5)]
TABLE = [["user", "item", "rating"], [1, 10, 4], [2, "10", 2.5]]


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(cells=(), **sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
        for cell in cells:
            sheet[cell] = 1
    book.save(data)
    return data.getvalue()


PARQUET = pd.read_csv(io.BytesIO(CSV)).to_parquet()
PACKED = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV, 1),
    "xz": lzma.compress(CSV),
    "zip": zipped({"../any.txt": CSV, "__MACOSX/._any.txt": "x", "README": "x"}),
    "zip of a data set": zipped({"set/movies.csv": "1,A", "set/ratings.csv": CSV}),
    "workbook": workbook(data=TABLE),
    "zipped workbook": zipped({"a.xlsx": workbook(data=TABLE)}),
    "parquet": PARQUET,
    "gzipped parquet": gzip.compress(PARQUET),
}


@pytest.mark.parametrize("content", PACKED.values(), ids=PACKED)
def test_files_are_known_by_their_content(write, rows, monkeypatch, content):
    assert rows(read_ratings(write(content, "it's [a]*.dat"))) == ROWS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert rows(read_ratings("-")) == ROWS


@pytest.mark.parametrize("content", PACKED.values(), ids=PACKED)
def test_a_cut_off_file_is_named(write, content):
    with pytest.raises(InputError, match=r"ratings\.csv cannot be read"):
        read_ratings(write(content[:-12]))


def test_parts_are_read_in_order(write, rows, tmp_path):
    paths = [write("b,x,1,1000000000\n", "part2.csv"), write("user;item;rating\na;x;2\n", "part10.csv")]
    expected = [("b", "x", 1, 10**9), ("a", "x", 2, 0)]
    assert rows(read_ratings(paths)) == rows(read_ratings(tmp_path)) == expected
    write("c,x,1\n", "other.csv")
    with pytest.raises(InputError, match="holds several files"):
        read_ratings(tmp_path)


@pytest.mark.parametrize("name", ["absent.csv", "*.csv", "~nobody-at-all.csv"])
def test_a_name_is_only_a_name(write, monkeypatch, name):
    monkeypatch.chdir(write(CSV).parent)
    with pytest.raises(InputError, match="no such file"):
        read_ratings(name)


def test_archives_that_expand_without_bound_are_refused(write):
    flood = b"1,1,1\n" * 1_000_000
    sheet = {"xl/workbook.xml": "", "xl/worksheets/sheet1.xml": flood * 10}
    for bomb in (gzip.compress(flood) * 200, zipped({"a.csv": flood * 10}), zipped(sheet)):
        with pytest.raises(InputError, match="expands to more than 200 times"):
            read_ratings(write(bomb))
    with pytest.raises(InputError, match="an archive inside an archive"):
        read_ratings(write(gzip.compress(PACKED["gzip"])))


def test_a_workbook_that_understates_its_size_is_refused(write):
    data = zipped({"xl/workbook.xml": b" " * 54_321}).replace(struct.pack("<I", 54_321), struct.pack("<I", 10))
    with pytest.raises(InputError, match="damaged"):
        read_ratings(write(data))


def test_a_stray_far_cell_is_refused_before_the_sheet_is_loaded(write):
    with pytest.raises(InputError, match="1,048,576 rows by 16,384 columns"):
        read_ratings(write(workbook(["XFD1048576"], data=TABLE)))


def test_a_sheet_with_a_title_a_margin_dates_and_totals(write, rows):
    table = [["Ratings"], [], [None, "User", "Item", "Stars", "Date"], [None, 1, "007", 4, datetime(2001, 9, 9, 2)]]
    assert rows(read_ratings(write(workbook(data=[*table, [], ["Total", None, None, 4]])))) == [
        ("1", "007", 4, 1_000_000_800)
    ]
    with pytest.raises(InputError, match="row 5: '#DIV/0!' is not a rating"):
        read_ratings(write(workbook(data=[*table, [None, 2, 7, "#DIV/0!"]])))


def test_choosing_a_sheet(write, rows):
    assert rows(read_ratings(write(workbook(about=[["made", "today"]], data=TABLE)))) == ROWS
    path = write(workbook(old=TABLE[:2], new=TABLE))
    assert rows(read_ratings(path, ReadOptions(sheet="New"))) == rows(read_ratings(path, ReadOptions(sheet=3))) == ROWS
    with pytest.raises(InputError, match=r"several sheets \('old', 'new'\).*--sheet"):
        read_ratings(path)
    with pytest.raises(InputError, match="has no sheet 'newer'"):
        read_ratings(path, ReadOptions(sheet="newer"))
