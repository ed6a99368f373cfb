"""A table of labels, as people, scripts and spreadsheets write it."""

import csv
import io
import itertools
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ..files import MAX_FILES
from ..images import SUFFIXES, is_image_name
from . import columns
from .splits import split_in_cell, split_of

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
_MAX_LINES, _MAX_LINE = 2 * MAX_FILES, 2**20
_HEAD = 1000  # The rows that tell a table's layout.
_FILE_THEN_REST = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))}))\s+(.*)", re.I)

type Rows = Iterator[tuple[int, list[str]]]
"""Each row that is not empty, with its number."""


@dataclass(frozen=True, slots=True)
class LabelRow:
    file: str
    label: str
    origin: str
    split: str
    class_name: str = ""


@dataclass(frozen=True)
class LabelTable:
    """`rows` are read as they are used. Unless it `is_sure`, its label column is a guess."""

    name: str
    rows: Iterator[LabelRow]
    is_sure: bool
    has_header: bool


def read_label_table(
    name: str, content: bytes, is_image: Callable[[str], bool]
) -> LabelTable | None:
    """The table in a text file, if it has one. `is_image` says whether a cell names an image."""
    if max(content.count(b"\n"), content.count(b"\r")) > _MAX_LINES:
        raise InputError(f"{name}: has more than the limit of {_MAX_LINES:,} lines.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    found = []
    for rows in _readings(name, text):
        if table := _table(name, rows, is_image):
            if table.is_sure:
                return table
            found.append(table)
    return next(iter(found), None)


def _readings(name: str, text: str) -> list[Rows]:
    if name.lower().endswith(("json", "jsonl")):
        return [_json_rows(name, text)]
    return [*(_delimited(name, text, delimiter) for delimiter in ",;\t"), _spaced(name, text)]


def _lines(name: str, text: str) -> Iterator[str]:
    for line in io.StringIO(text, newline=""):
        if len(line) > _MAX_LINE:
            raise InputError(f"{name}: has a line of over {_MAX_LINE:,} characters.")
        yield line


def _delimited(name: str, text: str, delimiter: str) -> Rows:
    if delimiter not in text:
        return
    reader = csv.reader(_lines(name, text), delimiter=delimiter, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, start=1):
            if any(cells) and any(cells := [cell.strip() for cell in cells]):
                yield number, cells
    except csv.Error as error:
        raise InputError(f"{name}, row {reader.line_num}: {error}.") from error


def _spaced(name: str, text: str) -> Rows:
    """Lists such as `my photo.png 3` and `a.png great white shark`, or columns between spaces."""
    for number, line in enumerate(_lines(name, text), start=1):
        if match := _FILE_THEN_REST.fullmatch(line.strip()):
            rest = match[2].split()
            is_one_name = not any(map(_is_number, rest))
            yield number, [match[1], *([match[2]] if is_one_name else rest)]
        elif cells := line.split():
            yield number, cells


def _json_rows(name: str, text: str) -> Rows:
    """A header, then each line's or element's values."""
    records: Iterator[tuple[int, Any]]
    if name.lower().endswith(".json") and not re.match(r"\s*\{[^\n]*\}\s*\n\s*\{", text):
        records = enumerate(_records(_parsed(name, text)), start=1)
    else:
        lines = enumerate(_lines(name, text), start=1)
        records = ((n, _parsed(f"{name}, row {n}", line)) for n, line in lines if line.strip())
    header: list[str] = []
    for number, record in records:
        if isinstance(record, dict):
            if not header:
                yield 0, (header := list(record))
            yield number, [_cell(record.get(key)) for key in header]


def _records(whole: Any) -> list[Any]:
    """From a list of records, COCO's tables, StyleGAN's pairs, or a mapping of files to labels."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else []
    try:
        if whole.keys() >= {"images", "annotations", "categories"}:
            files = {each["id"]: each["file_name"] for each in whole["images"]}
            names = {each["id"]: each["name"] for each in whole["categories"]}
            pairs = [(files[x["image_id"]], names[x["category_id"]]) for x in whole["annotations"]]
        else:
            pairs = whole["labels"] if whole.keys() == {"labels"} else [*whole.items()]
        return [{"file": file, "label": label} for file, label in pairs or () if _cell(label)]
    except KeyError, TypeError, ValueError:
        return []  # Sets come with many other JSON files.


def _parsed(origin: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: is not JSON ({error}).") from error


def _cell(value: object) -> str:
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return "" if value is None else str(value).strip()


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d*)?", text))


def _table(name: str, rows: Rows, is_image: Callable[[str], bool]) -> LabelTable | None:
    head = list(itertools.islice(rows, _HEAD))
    for position, (_, cells) in enumerate(head):
        if len(cells) < 2:
            continue
        if {"attack", "defense", "threat"} <= set(cells):
            return None  # Rows that a run has written.
        if any(is_image_name(cell) or is_image(cell) for cell in cells):
            return _without_known_header(name, head, position, rows, is_image)
        if (label := columns.find_column(name, cells, columns.LABEL)) is not None:
            body = head[position + 1 :]
            if (file := _file_column(name, cells, body, is_image, label)) is not None:
                found = _rows(name, itertools.chain(body, rows), cells, file, label)
                return LabelTable(name, found, is_sure=True, has_header=True)
    return None


def _file_column(
    name: str,
    header: list[str],
    body: list[tuple[int, list[str]]],
    is_image: Callable[[str], bool],
    label: int | None = None,
) -> int | None:
    """The column of whole file names, else the one with a usual header, else one of ids."""

    def having(test: Callable[[str], bool]) -> list[int]:
        return sorted({*(i for i, x in enumerate(cells) if test(x)) for _, cells in body} - {label})

    usual, whole = columns.find_column(name, header, columns.FILE), having(is_image_name)
    if usual is not None and (usual in whole or not whole):
        return usual
    return next(iter(whole or having(is_image)), None)


def _without_known_header(
    name: str,
    head: list[tuple[int, list[str]]],
    first: int,
    rest: Rows,
    is_image: Callable[[str], bool],
) -> LabelTable:
    """`head[first]` is the first row that names an image."""
    width = len(head[first][1])
    while first and len(above := head[first - 1][1]) == width and any(map(_is_number, above)):
        first -= 1  # Those name images that are missing.
    header = head[first - 1][1] if first and len(head[first - 1][1]) == width else []
    body = head[first:]
    file = _file_column(name, header, body, is_image) or 0
    split = columns.find_column(name, header, columns.SPLIT)
    others = [i for i in range(width) if i not in (file, split) and header[i : i + 1] != [""]]
    is_list = not header and file == 0
    # In `file name 0 10 63 58`, a box follows the label. Among numbers, any might be the label.
    is_sure = is_list and (width == 2 or not _is_number(body[0][1][1]))
    # The model's classes will vouch for names, but a width or a fold would pass for an index.
    has_names = len(others) == 1 and not _is_number(body[0][1][others[0]])
    if is_sure or has_names:
        found = _rows(name, itertools.chain(body, rest), header, file, others[0])
    else:
        found = _doubt(name, header)
    return LabelTable(name, found, is_sure, has_header=bool(header))


def _doubt(name: str, header: list[str]) -> Iterator[LabelRow]:
    if header:
        advice = f"Of {', '.join(header[:8])}, rename the right one to 'label'."
    else:
        advice = "Give it a header row with the columns 'file' and 'label'."
    raise InputError(f"{name}: names the images, but which column holds their labels? {advice}")
    yield


def _rows(name: str, rows: Rows, header: list[str], file: int, label: int) -> Iterator[LabelRow]:
    split = columns.find_column(name, header, columns.SPLIT)
    named = columns.find_column(name, header, columns.CLASS_NAME)
    has_boxes = columns.find_column(name, header, ["predictionstring"]) == label
    of_table, width = split_of(posixpath.basename(name)), len(header)
    for number, cells in rows:
        if cells == header:
            continue
        origin, width = f"{name}, row {number}", width or len(cells)
        if any(cells[width:]):
            above = "header" if header else "first row"
            raise InputError(f"{origin}: has more cells than the {above}. Quote names with commas.")
        cells = cells + [""] * (max(width, file + 1) - len(cells))
        part = (
            split is not None and split_in_cell(origin, header[split], cells[split])
        ) or of_table
        if not cells[file] or not cells[label]:
            if cells[file] and part == "test":
                continue  # Its labels are withheld.
            raise InputError(f"{origin}: has no {'label' if cells[file] else 'file name'}.")
        text = cells[label].split()[0] if has_boxes else cells[label]
        yield LabelRow(cells[file], text, origin, part, "" if named is None else cells[named])
