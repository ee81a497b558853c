"""Many chats at once. dsh makes a few hundred a minute, so they are copies of one that it made."""

import uuid

import zstandard


def copy_chat(home, chat, count):
    """While dsh is stopped."""
    (log,) = home.glob(f"sessions/*/{chat}/*.zstd")
    (summary,) = home.glob(f"storages/session_projcache/sessions/{chat}.json")
    frames = list(_frames(log.read_bytes()))
    for _ in range(count):
        name = f"session-{uuid.uuid4()}"
        (folder := log.parent.with_name(name)).mkdir()
        renamed = (zstandard.compress(frame.replace(chat.encode(), name.encode())) for frame in frames)
        (folder / log.name).write_bytes(b"".join(renamed))
        summary.with_stem(name).write_bytes(summary.read_bytes())


def _frames(log):
    """dsh insists that the header has a frame to itself."""
    while log:
        reader = zstandard.ZstdDecompressor().decompressobj()
        yield reader.decompress(log)
        log = reader.unused_data
