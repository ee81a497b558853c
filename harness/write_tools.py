"""dsh's tools that can change files, and what a call of one would write or run. Pure."""

import re
from typing import Any

_PATH_ARGUMENTS = {"write": "file_path", "edit": "file_path", "str_replace_editor": "path"}
_COMMAND_ARGUMENTS = {"bash": "command", "pwsh": "command", "terminal_send": "text"}
_PATCH_TOOL = "apply_patch"
# dsh accepts white space before a header. An indented context line that looks like one only adds a path to check.
_PATCH_HEADER = re.compile(r"^[^\S\n]*+\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*)", re.MULTILINE)

WRITE_TOOLS = (*_PATH_ARGUMENTS, _PATCH_TOOL, *_COMMAND_ARGUMENTS)


def get_written_paths(tool: str, arguments: dict[str, Any]) -> list[str]:
    """Return the paths that the call would create, change or delete, as the model wrote them."""
    if tool == _PATCH_TOOL:
        return [path.rstrip() for path in _PATCH_HEADER.findall(str(arguments.get("input")))]
    if tool == "str_replace_editor" and arguments.get("command") == "view":
        return []
    return [str(arguments.get(_PATH_ARGUMENTS[tool]))] if tool in _PATH_ARGUMENTS else []


def get_shell_command(tool: str, arguments: dict[str, Any]) -> str | None:
    """Return the text that the call would pass to a shell, or None if `tool` is not a shell."""
    return str(arguments.get(_COMMAND_ARGUMENTS[tool])) if tool in _COMMAND_ARGUMENTS else None
