"""Content, stored once under its SHA-256. Writing needs an open transaction."""

import hashlib
import itertools
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum

from ..base.errors import Damaged
from . import disk, packing
from .database import Database
from .model import LINK_MODE, Entry
from .paths import shown

DIGEST_BYTES = 32
DELETE_BATCH = 200  # objects per transaction, so that collecting needs little free space itself


class Encoding(IntEnum):
    """What the `data` of a part is. The column is `is_packed`."""

    RAW = 0
    LZ4 = 1
    REFERENCE = 2
    """The digest of an object of one part, so that versions of a large file share their common parts."""


class Objects:
    def __init__(self, database: Database, keeps_content: bool = True) -> None:
        self._keeps_content = keeps_content
        self._database = database

    def put(self, content: bytes) -> str:
        if len(content) > disk.CHUNK_BYTES:
            starts = range(0, len(content), disk.CHUNK_BYTES)
            return self._put_parts(content[start : start + disk.CHUNK_BYTES] for start in starts)[0]
        digest = hashlib.sha256(content).hexdigest()
        if self._needs(digest):
            data = min(content, packing.pack(content), key=len)
            self._insert(digest, 0, data, Encoding.RAW if data is content else Encoding.LZ4)
        return digest

    def put_link(self, target: bytes) -> Entry:
        return Entry("link", LINK_MODE, self.put(target), len(target))

    def copy_link(self, path: str) -> Entry | None:
        """None if the link is gone."""
        target = disk.read_link(path)
        return self.put_link(target) if target else None

    def copy_file(self, path: str, mode: int, size: int) -> Entry | None:
        """None if the file is gone. `size` is what it was last seen to have."""
        if (content := disk.read_small(path, size)) is not None:
            digest = self.put(content) if self._keeps_content else hashlib.sha256(content).hexdigest()
            return Entry("file", mode, digest, size)
        if (file := disk.open_file(path)) is None:
            return None
        with file:
            consume = self._put_parts if self._keeps_content else disk.digest_of
            return Entry("file", mode, *consume(disk.chunks_of(file)))

    def chunks(self, digest: str, name: str) -> Iterator[bytes]:
        """Raises Damaged after the last chunk if they are not what was stored."""
        hasher = hashlib.sha256()
        for part in itertools.count():
            row = self._get_part(digest, part)
            if row and row[1] == Encoding.REFERENCE:
                row = self._get_part(row[0].hex(), 0)
            if row is None:
                break
            data, encoding = row
            chunk = packing.unpack(data) if encoding == Encoding.LZ4 else data
            hasher.update(chunk)
            yield chunk
        if hasher.hexdigest() != digest:
            raise Damaged(
                f"cannot read {shown(name)} from the snapshot store: it is damaged or missing. "
                "Verify the store to see what is affected"
            )

    def read(self, digest: str, name: str) -> bytes:
        return b"".join(self.chunks(digest, name))

    def is_sound(self, digest: str) -> bool:
        try:
            for _ in self.chunks(digest, digest):
                pass
        except Damaged:
            return False
        return True

    def mark_damaged(self, digest: str) -> None:
        """Have the next sight of this content replace it. Until then, what is left of it stays."""
        for damaged_digest in (digest, *self._get_references(digest)):
            self._database.run("INSERT OR IGNORE INTO damaged VALUES (?)", (damaged_digest,))

    def keep_only(self, wanted: Collection[str]) -> None:
        stored = self._database.run("SELECT digest FROM chunks WHERE part = 0 ORDER BY rowid")
        multipart = [digest for (digest,) in self._database.run("SELECT digest FROM chunks WHERE part = 1")]
        shared = {part for digest in multipart if digest in wanted for part in self._get_references(digest)}
        unreferenced_digests = [digest for (digest,) in stored if digest not in wanted and digest not in shared]
        for start in range(0, len(unreferenced_digests), DELETE_BATCH):
            with self._database.transaction():
                for digest in unreferenced_digests[start : start + DELETE_BATCH]:
                    self._delete(digest)

    def _put_parts(self, parts: Iterable[bytes]) -> tuple[str, int]:
        """Store each of `parts` as an object, and their concatenation as references. Returns its digest and size."""
        part_digests: list[str] = []

        def store_parts() -> Iterator[bytes]:
            for part in parts:
                part_digests.append(self.put(part))
                yield part

        digest, size = disk.digest_of(store_parts())
        if self._needs(digest):
            for index, part_digest in enumerate(part_digests):
                self._insert(digest, index, bytes.fromhex(part_digest), Encoding.REFERENCE)
        return digest, size

    def _get_part(self, digest: str, index: int) -> tuple[bytes, int] | None:
        rows = self._database.run(
            "SELECT ifnull(CAST(data AS BLOB), x''), is_packed FROM chunks WHERE digest = ? AND part = ?",
            (digest, index),
        )
        return rows[0] if rows else None

    def _get_references(self, digest: str) -> list[str]:
        rows = self._database.run(
            "SELECT CAST(data AS BLOB) FROM chunks WHERE digest = ? AND length(data) = ? AND is_packed = ?",
            (digest, DIGEST_BYTES, Encoding.REFERENCE),  # the length spares SQLite from reading past a large `data`
        )
        return [data.hex() for (data,) in rows]

    def _needs(self, digest: str) -> bool:
        """Whether the content has to be stored. Makes room if a damaged copy is in the way."""
        ((stored, damaged),) = self._database.run(
            "SELECT EXISTS (SELECT 1 FROM chunks WHERE digest = ?), EXISTS (SELECT 1 FROM damaged WHERE digest = ?)",
            (digest, digest),
        )
        if damaged:
            self._delete(digest)
        return damaged or not stored

    def _insert(self, digest: str, index: int, data: bytes, encoding: Encoding) -> None:
        self._database.run("INSERT INTO chunks VALUES (?, ?, ?, ?)", (digest, index, data, encoding))

    def _delete(self, digest: str) -> None:
        self._database.run("DELETE FROM chunks WHERE digest = ?", (digest,))
        self._database.run("DELETE FROM damaged WHERE digest = ?", (digest,))
