import pytest
from dshd.supervisor.terminal import harmless


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("配置 é ✅\n\tnext", "配置 é ✅\n\tnext"),
        ("\x1b[2J", "\\x1b[2J"),
        ("failed\rpassed", "failed\\x0dpassed"),
        ("\0\x07\x7f\x9b", "\\x00\\x07\\x7f\\x9b"),
        ("caf\udce9", "caf?"),
    ],
)
def test_control_characters_are_spelled_out_and_text_stays(text, shown):
    assert harmless(text) == shown
