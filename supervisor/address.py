"""Where a home's dshd is found. `ctl` imports this, so it imports next to nothing itself."""

import os
import socket

from ..harness.places import HOME_VARIABLE, STATE, USUAL_HOME, named_home

SOCKET = "ctl.sock"
TWIN = "testbed"
HIGHEST_PORT = 65535 - 3  # dshd uses the next three too
PROFILE_NAME = r"^\w[\w.-]*$"
HOME_HELP = f"dsh's home; ${HOME_VARIABLE} or {USUAL_HOME} by default"


def resolve_home(named: str | None) -> str:
    return os.path.abspath(os.path.expanduser(named or named_home(os.environ.get(HOME_VARIABLE))))


def is_twin(home: str) -> bool:
    return os.path.realpath(home).endswith(f"/{STATE}/{TWIN}")


def open_socket(home: str, *, listen: bool) -> socket.socket:
    """A socket's path may be about 100 bytes long and a home's is not so limited, so this works from inside the folder.

    It changes the working directory for a moment: call it before there are threads.
    """
    channel = socket.socket(socket.AF_UNIX)
    before = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
    try:
        os.chdir(os.path.join(home, STATE))
        if listen:
            if os.path.lexists(SOCKET):
                os.unlink(SOCKET)
            channel.bind(SOCKET)
            channel.listen()
        else:
            channel.connect(SOCKET)
    except OSError:
        channel.close()
        raise
    finally:
        os.fchdir(before)
        os.close(before)
    return channel
