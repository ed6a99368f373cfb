"""Saved runs: one SQLite file in the user's data folder, written as the rows arrive."""

import contextlib
import json
import sqlite3
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..errors import InputError
from .folders import data_folder

FORMAT_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, kind TEXT NOT NULL,
    created TEXT NOT NULL, status TEXT NOT NULL, plan TEXT NOT NULL, details TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS images (
    run INTEGER REFERENCES runs ON DELETE CASCADE, image TEXT, digest TEXT, PRIMARY KEY (run, image)
);
CREATE TABLE IF NOT EXISTS rows (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER REFERENCES runs ON DELETE CASCADE,
    image TEXT, attack TEXT, defense TEXT, threat TEXT, row TEXT NOT NULL,
    UNIQUE (run, image, attack, defense, threat)
);
CREATE INDEX IF NOT EXISTS rows_in_order ON rows (run, id);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

type Json = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """`status` is `unfinished`, `done` or `failed`. `details` holds versions and results."""

    id: int
    name: str
    kind: str
    created: str
    status: str
    plan: Json
    details: Json


class RunStore:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or data_folder() / "runs.sqlite"

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return sqlite3.connect(self.path, timeout=30)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(self._connect()) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise InputError(
                        f"{self.path}: was saved by a newer DefenseLab. Upgrade to open it."
                    )
                if version == 0:
                    database.executescript(_SCHEMA)
                database.execute("PRAGMA foreign_keys = ON")
                with database:
                    yield database
        except (sqlite3.DatabaseError, OSError) as error:
            raise InputError(
                f"{self.path}: saved runs cannot be read or written ({error})."
            ) from error

    def create(self, name: str, kind: str, plan: Json, details: Json) -> Run:
        created = datetime.now(UTC).isoformat(timespec="seconds")
        with self._transaction() as database:
            cursor = database.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, 'unfinished', ?, ?)",
                (name, kind, created, json.dumps(plan), json.dumps(details)),
            )
        return self.get(cursor.lastrowid or 0)

    def _select(self, condition: str, *values: object) -> list[Run]:
        with self._transaction() as database:
            found = database.execute(
                f"SELECT * FROM runs WHERE {condition} ORDER BY id DESC", values
            )
            return [
                Run(number, name, kind, created, status, json.loads(plan), json.loads(details))
                for number, name, kind, created, status, plan, details in found
            ]

    def all(self) -> list[Run]:
        """Newest first."""
        return self._select("TRUE")

    def get(self, run: int) -> Run:
        if found := self._select("id = ?", run):
            return found[0]
        raise InputError("That run has been deleted.")

    def update(
        self, run: int, *, name: str | None = None, status: str | None = None, **details: Any
    ) -> None:
        with self._transaction() as database:
            database.execute(
                "UPDATE runs SET name = coalesce(?, name), status = coalesce(?, status) "
                "WHERE id = ?",
                (name, status, run),
            )
            for key, value in details.items():
                database.execute(
                    "UPDATE runs SET details = json_set(details, ?, json(?)) WHERE id = ?",
                    (f"$.{key}", json.dumps(value), run),
                )

    def delete(self, run: int) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM runs WHERE id = ?", (run,))

    def add_images(self, run: int, digests: Mapping[str, str]) -> None:
        with self._transaction() as database:
            database.executemany(
                "INSERT OR IGNORE INTO images VALUES (?, ?, ?)",
                [(run, *pair) for pair in digests.items()],
            )

    def images(self, run: int) -> dict[str, str]:
        """The digest of each image's pixels and label, by name, in the order they were tested."""
        with self._transaction() as database:
            return dict(
                database.execute(
                    "SELECT image, digest FROM images WHERE run = ? ORDER BY rowid", (run,)
                )
            )

    def add_rows(self, run: int, rows: Sequence[Json]) -> None:
        with self._transaction() as database:
            database.executemany(
                "INSERT OR IGNORE INTO rows VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                [
                    (run, r["image"], r["attack"], r["defense"], r["threat"], json.dumps(r))
                    for r in rows
                ],
            )

    def rows_of_images(self, run: int, images: Sequence[str]) -> list[Json]:
        with self._transaction() as database:
            found = database.execute(
                "SELECT row FROM rows WHERE run = ? AND image IN (SELECT value FROM json_each(?))",
                (run, json.dumps(list(images))),
            )
            return [json.loads(row) for (row,) in found]

    def pages(self, run: int, after: int = 0, **only: str) -> Iterator[tuple[int, list[Json]]]:
        """The rows saved after the mark `after`, some thousands at a time, each with its next mark.

        `only` keeps those with a given `attack`, `defense` or `threat`.
        """
        columns = [column for column in ("attack", "defense", "threat") if column in only]
        condition = "".join(f" AND {column} = ?" for column in columns)
        while True:
            with self._transaction() as database:
                found = database.execute(
                    f"SELECT id, row FROM rows WHERE run = ? AND id > ?{condition} ORDER "
                    "BY id LIMIT 5000",
                    (run, after, *(only[column] for column in columns)),
                ).fetchall()
            if not found:
                return
            after = found[-1][0]
            yield after, [json.loads(row) for _, row in found]


class PrivateRunStore(RunStore):
    """One visitor's runs on a shared server: in memory, for as long as this object lives."""

    def __init__(self) -> None:
        super().__init__(Path(uuid.uuid4().hex))
        weakref.finalize(self, self._connect().close)

    def _connect(self) -> sqlite3.Connection:
        address = f"file:/{self.path}?vfs=memdb"
        return sqlite3.connect(address, timeout=30, uri=True, check_same_thread=False)
