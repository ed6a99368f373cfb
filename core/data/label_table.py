"""`labels.csv`, as people and spreadsheets write it."""

import csv
import io
from dataclasses import dataclass

from ..errors import InputError
from .listing import tidy_path

_FILE_HEADERS = ("file", "filename", "file name", "file_name", "image", "path")
_LABEL_HEADERS = ("label", "class")


@dataclass(frozen=True)
class LabelRow:
    file: str
    label: str
    origin: str


def read_label_table(name: str, content: bytes) -> list[LabelRow]:
    """The rows under the header. Title lines, empty rows and other columns are passed over."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for delimiter in ",;\t":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            table = [[cell.strip() for cell in cells] for cells in reader]
        except csv.Error as error:
            raise InputError(f"{name}, row {reader.line_num}: {error}.") from error
        for position, cells in enumerate(table):
            if columns := _find_columns(name, cells):
                return _rows(name, table, position, *columns)
    raise InputError(f"{name}: needs a header row with the columns 'file' and 'label'.")


def _find_columns(name: str, cells: list[str]) -> tuple[int, int] | None:
    headers = [cell.casefold() for cell in cells]
    file = next((header for header in _FILE_HEADERS if header in headers), None)
    label = next((header for header in _LABEL_HEADERS if header in headers), None)
    if file is None or label is None:
        return None
    for header in (file, label):
        if headers.count(header) > 1:
            raise InputError(f"{name}: has two columns named '{header}'. Rename one.")
    return headers.index(file), headers.index(label)


def _rows(name: str, table: list[list[str]], header: int, file: int, label: int) -> list[LabelRow]:
    rows = []
    for number, cells in enumerate(table[header + 1 :], start=header + 2):
        if not any(cells) or cells == table[header]:
            continue
        origin = f"{name}, row {number}"
        if any(cells[len(table[header]) :]):
            raise InputError(f"{origin}: has more cells than the header. Quote names with commas.")
        padded = cells + [""] * len(table[header])
        if not padded[file] or not padded[label]:
            raise InputError(f"{origin}: has no {'label' if padded[file] else 'file name'}.")
        rows.append(LabelRow(tidy_path(padded[file]), padded[label], origin))
    return rows
