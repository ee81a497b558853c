"""Compressing chunks. SQLite writes all content twice, so less of it is quicker as well as smaller."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
import lz4.block

from .disk import CHUNK_BYTES


def pack(chunk: bytes) -> bytes:
    return lz4.block.compress(chunk, store_size=False)


def unpack(data: bytes) -> bytes:
    """Nothing if it is damaged, which its digest then shows."""
    try:
        return lz4.block.decompress(data, uncompressed_size=CHUNK_BYTES)
    except lz4.block.LZ4BlockError:
        return b""
