"""Parquet files with a column of images, as the Hugging Face hub keeps sets."""

import bisect
import contextlib
import functools
import itertools
import json
import posixpath
from collections.abc import Iterator
from copy import replace

import pyarrow as pa
from pyarrow import parquet

from ...errors import InputError, one_line
from ..files import CHUNK, File, Scratch, check_count, check_file_size
from ..sets import ImageSet, Label, Sample
from . import columns
from .arrays import labelled_samples
from .listing import Listing, tidy_path
from .splits import by_split, choose_split, split_in_cell, split_of


def read_parquet(source: str, files: Listing, scratch: Scratch) -> ImageSet:
    def read(names: list[str]) -> ImageSet:
        shards, samples, splits = [], list[Sample](), list[str]()
        for name in names:
            with _errors_named(name):
                shards.append(shard := _Shard(name, files[name], scratch))
                check_count(source, len(samples) + shard.metadata.num_rows)
                samples += shard.samples()
                splits += shard.splits()
        if not samples:
            raise InputError(f"{source}: holds no images.")
        if len({sample.name for sample in samples} - {""}) < len(samples):
            samples = [replace(sample, name=str(index)) for index, sample in enumerate(samples)]
        whole = ImageSet(source, samples, class_names=shards[0].class_names, doubt=shards[0].doubt)
        parts = by_split(range(len(samples)), splits.__getitem__)
        return choose_split(parts, lambda rows: replace(whole, samples=[samples[i] for i in rows]))

    return choose_split(
        by_split(files, lambda name: split_of(posixpath.basename(name)) or split_of(name)), read
    )


@contextlib.contextmanager
def _errors_named(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{name}: this is not a whole Parquet file ({one_line(error)})."
        ) from error


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


class _Shard:
    """One file. A row group can only be read in order, so each is unpacked on first use."""

    def __init__(self, name: str, file: File, scratch: Scratch) -> None:
        self._name, self._file, self._scratch = name, file, scratch
        with parquet.ParquetFile(file.open()) as table:
            self.metadata, schema = table.metadata, table.schema_arrow
        leaves = [*field.flatten() for field in schema]
        images = [leaf.name for leaf in leaves if _is_bytes(leaf.type)]
        usual = columns.find_column(name, [each.partition(".")[0] for each in images], columns.FILE)
        if usual is None and len(images) != 1:
            raise InputError(f"{name}: needs one column of image files as bytes, named 'image'.")
        self._image = images[usual or 0]
        path = self._image.replace(".bytes", ".path")
        self._path = path if path != self._image and path in [leaf.name for leaf in leaves] else ""
        label = columns.find_column(name, schema.names, columns.LABEL)
        self._label = "" if label is None else schema.names[label]
        self.class_names = _class_names(schema, self._label)
        split = columns.find_column(name, schema.names, columns.SPLIT)
        self._split = "" if split is None else schema.names[split]
        numbers = [field.name for field in schema if pa.types.is_integer(field.type)]
        named = [each for each in numbers if _class_names(schema, each)]
        if label is None and len(named) == 1:
            self._label, self.class_names = named[0], _class_names(schema, named[0])
        self.doubt = ""
        if numbers and not self._label:
            self.doubt = (
                f"{name}: are the labels {' or '.join(numbers[:3])}? Name that column 'label'."
            )
        groups = [self.metadata.row_group(i) for i in range(self.metadata.num_row_groups)]
        scratch.check_room(name, sum(group.total_byte_size for group in groups))
        self._starts = [0, *itertools.accumulate(group.num_rows for group in groups)]
        self._group = functools.cache(self._unpack)

    def _values(self, column: str, **options: object) -> Iterator[pa.Array]:
        with parquet.ParquetFile(
            self._file.open(), metadata=self.metadata, buffer_size=CHUNK, pre_buffer=False
        ) as table:
            for batch in table.iter_batches(columns=[column], use_threads=False, **options):
                values = batch.column(0)
                yield (
                    values.flatten()[0]
                    if "." in column and pa.types.is_struct(values.type)
                    else values
                )

    def _column(self, column: str) -> list[object]:
        values: list[object] = []
        size = 0
        for batch in self._values(column, batch_size=64):
            size += batch.nbytes  # A dictionary lets a small file repeat a long value many times.
            check_file_size(f"{self._name}, column {column}", size, self._scratch.file_limit)
            values += batch.to_pylist()
        return values

    def samples(self) -> list[Sample]:
        paths = self._column(self._path) if self._path else [None] * self.metadata.num_rows
        names = [tidy_path(str(path)) if path else "" for path in paths]
        labels = self._column(self._label) if self._label else None
        samples = labelled_samples(self._name, names, self._read, labels)
        return [replace(each, origin=f"{self._name}, row {i}") for i, each in enumerate(samples)]

    def splits(self) -> list[str]:
        cells = self._column(self._split) if self._split else [""] * self.metadata.num_rows
        return [split_in_cell(self._name, self._split, cell) for cell in cells]

    def _unpack(self, group: int) -> list[File]:
        with _errors_named(self._name):
            cells = self._values(self._image, batch_size=1, row_groups=[group])
            return [self._scratch.keep(self._name, [cell[0].as_py() or b""]) for cell in cells]

    def _read(self, row: int) -> bytes:
        group = bisect.bisect(self._starts, row) - 1
        return self._group(group)[row - self._starts[group]].read()


def _class_names(schema: pa.Schema, column: str) -> dict[Label, str]:
    with contextlib.suppress(TypeError, KeyError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return dict(enumerate(map(str, features[column]["names"])))
    return {}
