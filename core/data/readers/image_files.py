"""Image files, labelled by a table, by files beside them as in WebDataset, or by their folders."""

import contextlib
import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property

from ...errors import InputError
from ..files import MAX_FILE_BYTES, check_count, check_file_size
from ..images import is_image_name
from ..sets import ImageSet, Label, Sample
from . import columns
from .label_table import TABLE_SUFFIXES, LabelRow, LabelTable, read_label_table
from .listing import Listing, tidy_path
from .side_lists import listed_class_names, listed_splits
from .splits import by_split, choose_split, folder_splits, split_of, words

_MEANT_AS_LABELS = re.compile(r"label|metadata|annot|truth|solution|^(train|val|test)", re.I)
_MAY_BE_LABELS = re.compile(r"dataset|coco|\bgt\b", re.I)
_NOT_LABELS = re.compile(
    r"submission|predict|result|(id|idx)2|2(id|idx)|class_?(index|names)", re.I
)
_PAPERWORK = re.compile(
    r"\.(txt|csv|tsv|jsonl?|cls|md|xml|ya?ml|toml|py|ipynb|html|pdf|xlsx?|log|part)$|^(readme|licen[sc]e)",
    re.I,
)
_MAX_TABLES, _MAX_SIDECAR = 5000, 2**20


def read_image_files(source: str, files: Listing, table: str = "") -> ImageSet:
    """The images of a listing. `table` is the one to use, if the user has named it."""
    images = [name for name in files if is_image_name(name)]
    folders = folder_splits({posixpath.dirname(name) for name in images})
    index, found = _Index(files, images, folders), _Labels()
    try:
        for each in _tables(files, index, table):
            found.add(each, index, is_required=bool(table) or _is_labels_csv(each.name))
        if not found.rows:
            found.rows = dict(_sidecars(files, images))
    except InputError as error:
        found = _Labels(doubt=str(error))

    in_lists = {} if folders else listed_splits(files, index.find)

    def split(name: str) -> str:
        in_table = found.rows[name].split if name in found.rows else ""
        return folders.get(posixpath.dirname(name), in_table or in_lists.get(name, ""))

    # A table that was asked for decides which images are meant.
    names = found.rows if table and found.rows else dict.fromkeys([*images, *found.rows])
    if not names:
        raise InputError(found.doubt or f"{source}: holds no images. {_passed_over(files, ())}")
    chosen = choose_split(by_split(names, split), lambda part: _part(source, files, part, found))
    notes = [_passed_over(files, names)]
    unused = [name for name in files if name.lower().endswith(TABLE_SUFFIXES)]
    if unused and not (chosen.labelled or found.rows):
        notes.append(f"No file names with labels were found in {', '.join(unused[:3])}.")
    return replace(chosen, notes=[*chosen.notes, *filter(None, notes)])


def _is_labels_csv(name: str) -> bool:
    return posixpath.basename(name).lower() == "labels.csv"


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0] if is_image_name(name) else name


class _Index:
    """Finds the image that a table means, despite letter case, leading folders or a lost suffix."""

    def __init__(self, files: Listing, images: Sequence[str], splits: dict[str, str]) -> None:
        self.files, self.images, self._splits = files, images, splits
        self._wrapper = _wrapper(images)

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.images:
            parts = self._key(_stem(name)).split("/")
            for start in range(len(parts)):
                found["/".join(parts[start:])].append(name)
        return found

    @staticmethod
    def _key(name: str) -> str:
        return tidy_path(name.replace("\\", "/")).casefold()

    def find(self, written: str, table: str, split: str = "") -> list[str]:
        exact = tidy_path(posixpath.join(posixpath.dirname(table), written))
        if exact in self.files and not exact.lower().endswith(TABLE_SUFFIXES):
            return [exact]
        key, found = self._key(written), list[str]()
        parts = _stem(key).split("/")[-100:]
        for start in range(len(parts)):
            ending = "/".join(parts[start:])
            found = self._by_ending.get(ending, [])
            if start:  # What was written has more folders, as an absolute path does.
                has_folder = "/" in ending
                found = [
                    name
                    for name in found
                    if has_folder or "/" not in name.removeprefix(self._wrapper)
                ]
            if found:
                break
        if is_image_name(key):
            found = [name for name in found if name.casefold().endswith(key[len(_stem(key)) :])]
        nearby = [name for name in found if name.startswith(f"{posixpath.dirname(table)}/")]
        split = self._splits.get(posixpath.dirname(table), split)
        return [
            name
            for name in nearby or found
            if not split or self._splits.get(posixpath.dirname(name), split) == split
        ]


def _tables(files: Listing, index: _Index, named: str) -> Iterator[LabelTable]:
    """The table that was named, or the `labels.csv` files, or any others that hold labels."""
    stems = {_stem(name) for name in index.images}
    required = [named] if named else [name for name in files if _is_labels_csv(name)]
    candidates = required or [
        name
        for name in files
        if name.lower().endswith(TABLE_SUFFIXES)
        and posixpath.splitext(name)[0] not in stems  # Captions and boxes.
        and not _NOT_LABELS.search(posixpath.basename(name))
        and (not name.lower().endswith(".json") or _is_meant(name) or _MAY_BE_LABELS.search(name))
    ]
    room, unsure, has_sure = MAX_FILE_BYTES, [], False
    for name in sorted(candidates, key=lambda name: not _is_meant(name))[:_MAX_TABLES]:
        try:
            check_file_size(name, files[name].size, room)
            room -= files[name].size
            table = read_label_table(
                name,
                files[name].read(),
                lambda cell: bool(cell and index.find(cell, name)),  # noqa: B023
            )
        except InputError:
            if required or _is_meant(name):
                raise
            continue
        if required and not table:
            raise InputError(f"{name}: needs a header row with the columns 'file' and 'label'.")
        if table and (table.is_sure or required):
            has_sure = True
            yield table
        elif table:
            unsure.append(table)
    if not has_sure and not _has_named_folders(index.images):
        yield from unsure


def _is_meant(name: str) -> bool:
    return bool(_MEANT_AS_LABELS.search(posixpath.basename(name)))


def _has_named_folders(images: Sequence[str]) -> bool:
    """Whether folders could be classes. Numbered ones are as likely to be shards."""
    wrapper = _wrapper(images)
    folders = {posixpath.dirname(name.removeprefix(wrapper)) for name in images}
    return any(not split_of(part) and words(part) for each in folders for part in each.split("/"))


@dataclass
class _Labels:
    rows: dict[str, LabelRow] = field(default_factory=dict)  # By the image's name.
    missing: dict[str, LabelRow] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)  # Each image's.
    doubt: str = ""

    def add(self, table: LabelTable, index: _Index, is_required: bool) -> None:
        listed, missing, seen = [], {}, set()
        for row in table.rows:
            if (key := (row.file, row.label, row.split)) not in seen:
                seen.add(key)
                check_count(table.name, len(seen))
                if matches := index.find(row.file, table.name, row.split):
                    listed.append((row, matches[:2]))
                else:
                    missing[row.file] = row
        if not listed and is_required:
            raise InputError(
                f"{table.name}: names none of the images beside it, such as {index.images[:1]}."
            )
        if not listed or not (is_required or table.has_header or _names_images(listed, index)):
            return
        self.missing |= missing
        for row, (name, *others) in listed:
            if others:
                raise InputError(f"{row.origin}: {row.file} could be {name} or {others[0]}.")
            earlier = self.rows.setdefault(name, row)
            if earlier.label != row.label:
                advice = (
                    "" if self.tables[name] == table.name else " Give the right table as the set."
                )
                raise InputError(
                    f"{row.origin}: {row.file} has another label in {earlier.origin}.{advice}"
                )
            self.rows[name] = earlier if earlier.split else row
            self.tables.setdefault(name, table.name)


def _names_images(listed: Sequence[tuple[LabelRow, object]], index: _Index) -> bool:
    """Whether a list without a header is not just one of classes, such as `0 cat` beside 0.png."""
    if all(row.file.isdecimal() for row, _ in listed):
        return 2 * len(listed) > len(index.images) or any(
            row.label.isdecimal() for row, _ in listed
        )
    return True


def _sidecars(files: Listing, images: Sequence[str]) -> Iterator[tuple[str, LabelRow]]:
    """WebDataset keeps the label of `key.jpg` in `key.cls`, or in `key.json`."""
    for name in images:
        folder, base = posixpath.split(name)
        keys = (_stem(name), posixpath.join(folder, base.partition(".")[0]))
        sidecars = (key + suffix for suffix in (".cls", ".json") for key in keys)
        if sidecar := next((each for each in sidecars if each in files), None):
            check_file_size(sidecar, files[sidecar].size, _MAX_SIDECAR)
            text = files[sidecar].read().decode("utf-8-sig", "replace").strip()
            if label := text if sidecar.endswith(".cls") else _label_in_json(sidecar, text):
                yield name, LabelRow(name, label, sidecar, "")


def _label_in_json(name: str, text: str) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(text), dict):
            column = columns.find_column(name, list(record), columns.LABEL)
            return "" if column is None else str(list(record.values())[column])
    return ""


def _wrapper(names: Iterable[str]) -> str:
    """The folders that all of these lie in, with a closing slash."""
    common = posixpath.commonpath({posixpath.dirname(name) for name in names} or {""})
    return common and f"{common}/"


def _part(source: str, files: Listing, images: list[str], labels: _Labels) -> ImageSet:
    by_folder = _from_folders(source, files, images)
    if not (listed := {name: labels.rows[name] for name in images if name in labels.rows}):
        return replace(by_folder, doubt=labels.doubt or by_folder.doubt)
    tables = {labels.tables[name] for name in listed if name in labels.tables}
    wrapper, splits = _wrapper([*listed, *tables]), {row.split for row in listed.values()}
    samples = [
        Sample(name.removeprefix(wrapper), files[name].read, row.label, row.origin)
        for name, row in listed.items()
    ]
    left_out = {
        file: f"{file}: is listed in the labels, but there is no such file."
        for file, row in labels.missing.items()
        if row.split in splits
    }
    left_out |= {
        name: f"{name}: is not listed in the labels." for name in images if name not in listed
    }
    pairs = {
        (listed[name].label, sample.label)
        for name, sample in zip(images, by_folder.samples, strict=True)
        if name in listed
    }
    notes = [
        f"The labels are from {name}." for name in sorted(tables)[:3] if not _is_labels_csv(name)
    ]
    in_table = {(row.label, row.class_name) for row in listed.values()}
    names = _names_of_numbers(in_table) or _names_of_numbers(pairs) or listed_class_names(files)
    return ImageSet(source, samples, class_names=names, left_out=left_out, notes=notes)


def _names_of_numbers(pairs: Set[tuple[str, Label | None]]) -> dict[Label, str]:
    """What a table's numbers stand for, if each goes with a name of its own."""
    names: dict[Label, str] = {
        label: str(folder)
        for label, folder in pairs
        if label.isdecimal() and words(str(folder or ""))
    }
    return names if 1 < len(pairs) == len(names) == len(set(names.values())) else {}


def _from_folders(source: str, files: Listing, images: list[str]) -> ImageSet:
    wrapper = _wrapper(images)
    samples = [Sample(name.removeprefix(wrapper), files[name].read) for name in images]
    loose = [sample.name for sample in samples if "/" not in sample.name]
    if len(loose) == len(samples):
        folder = posixpath.basename(wrapper.rstrip("/"))
        return ImageSet(source, samples, only_folder="" if folder == "train" else folder)
    if loose:
        doubt = (
            f"{source}: {loose[0]} lies beside the class folders, so it has no label. "
            "Move it into one, or add a labels.csv."
        )
        return ImageSet(source, samples, doubt=doubt)
    labels = [sample.name.partition("/")[0] for sample in samples]
    return ImageSet(
        source,
        [
            Sample(sample.name, sample.read, label, f"{source}, folder {label}")
            for sample, label in zip(samples, labels, strict=True)
        ],
    )


def _passed_over(files: Listing, used: Iterable[str]) -> str:
    """Files that may be pictures of a kind that is not read."""
    others = [name for name in files.keys() - used if not is_image_name(name)]
    kinds = Counter(
        posixpath.splitext(name)[1].lower()[:12] or "no suffix"
        for name in sorted(others)
        if not _PAPERWORK.search(posixpath.basename(name))
    )
    counts = ", ".join(f"{kind} ({count:,})" for kind, count in kinds.most_common(5))
    return counts and f"Files of these kinds are not read as images: {counts}."
