"""Executes a command with write access to some paths only, enforced by Landlock.

Usage: python -I -S landlock.py PATH... -- COMMAND...

It runs as a script before each confined start, so it imports only small standard modules.
"""

import ctypes
import os
import signal
import struct
import sys

FAILURE_EXIT_CODE = 125

# From <linux/landlock.h> and <linux/prctl.h>.
_SYS_CREATE_RULESET, _SYS_ADD_RULE, _SYS_RESTRICT_SELF = 444, 445, 446
_CREATE_RULESET_VERSION = 1
_RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_ACCESS_WRITE_FILE = 1 << 1
_ACCESS_MODIFY_DIRECTORY = sum(1 << bit for bit in range(4, 14))  # REMOVE_DIR to REFER
_ACCESS_TRUNCATE = 1 << 14

_MIN_ABI = 2  # ABI 1 denies every rename between directories
_TRUNCATE_ABI = 3

_libc = ctypes.CDLL(None, use_errno=True)


def _call_libc(function_name: str, *arguments: int | bytes | None) -> int:
    converted = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc, function_name)(*converted)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def restrict_writes(writable_paths: list[str]) -> None:
    """Deny this process and its descendants every write outside `writable_paths`."""
    abi = _call_libc("syscall", _SYS_CREATE_RULESET, None, 0, _CREATE_RULESET_VERSION)
    if abi < _MIN_ABI:
        raise OSError(f"Landlock ABI {abi} is older than {_MIN_ABI}")
    file_access = _ACCESS_WRITE_FILE | (_ACCESS_TRUNCATE if abi >= _TRUNCATE_ABI else 0)
    directory_access = file_access | _ACCESS_MODIFY_DIRECTORY
    attributes = struct.pack("=Q", directory_access)
    ruleset_fd = _call_libc("syscall", _SYS_CREATE_RULESET, attributes, len(attributes), 0)
    for path in writable_paths:
        access = directory_access if os.path.isdir(path) else file_access
        rule = struct.pack("=Qi", access, os.open(path, os.O_PATH))
        _call_libc("syscall", _SYS_ADD_RULE, ruleset_fd, _RULE_PATH_BENEATH, rule, 0)
    _call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call_libc("syscall", _SYS_RESTRICT_SELF, ruleset_fd, 0)


def main(arguments: list[str]) -> None:
    separator_index = arguments.index("--")
    command = arguments[separator_index + 1 :]
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        restrict_writes(arguments[:separator_index])
        os.execvp(command[0], command)
    except OSError as error:
        print(f"Error: cannot run {command[0]} under Landlock: {error}", file=sys.stderr)
        sys.exit(FAILURE_EXIT_CODE)


if __name__ == "__main__":
    main(sys.argv[1:])
