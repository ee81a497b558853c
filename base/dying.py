"""The first sign that a process is ending."""

import asyncio
import os
from contextlib import ExitStack, suppress

import psutil

PIDFD_THREAD = os.O_EXCL


async def until_dying(process: psutil.Process) -> None:
    """An exit is only told once the last thread has freed the memory, which takes tens of milliseconds.

    The other threads go at once, and of any two, one is not the last. This is a hint, as a thread may end for reasons
    of its own. It never comes on macOS, or on Linux before 6.9.
    """
    loop, has_gone = asyncio.get_running_loop(), asyncio.Event()
    with ExitStack() as watches:
        with suppress(AttributeError, OSError, psutil.Error):
            for thread in sorted({each.id for each in process.threads()} - {process.pid})[:2]:
                watches.callback(os.close, descriptor := os.pidfd_open(thread, PIDFD_THREAD))
                loop.add_reader(descriptor, has_gone.set)
                watches.callback(loop.remove_reader, descriptor)
        await has_gone.wait()
