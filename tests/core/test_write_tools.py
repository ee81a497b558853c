import pytest
from dshd.harness.write_tools import get_shell_command, get_written_paths

PATCH = (
    "*** Begin Patch\r\n  *** Add File: a b.txt \r\n+*** Add File: only text\n"
    "*** Update File: c\n*** Move to: ../d\n@@\n-x\n*** Delete File: /e\n*** End Patch"
)


@pytest.mark.parametrize(
    ("tool", "arguments", "paths", "command"),
    [
        ("apply_patch", {"input": PATCH}, ["a b.txt", "c", "../d", "/e"], None),
        ("write", {"file_path": "a"}, ["a"], None),
        ("str_replace_editor", {"command": "insert", "path": "/a"}, ["/a"], None),
        ("str_replace_editor", {"command": "view", "path": "/a"}, [], None),
        ("bash", {"command": "ls"}, [], "ls"),
        ("terminal_send", {"sessionId": "1", "text": "ls"}, [], "ls"),
    ],
)
def test_what_a_call_writes_or_runs(tool, arguments, paths, command):
    assert (get_written_paths(tool, arguments), get_shell_command(tool, arguments)) == (paths, command)
