"""Text from plugins and files must not be able to drive a terminal."""

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}


def harmless(text: str) -> str:
    return text.translate(_CONTROLS).encode(errors="replace").decode()
