"""The entries of the home's `.credentials.yaml`."""

from typing import Any

from . import yamltext

_SECTIONS = ("refs", "records")
_SIGNING_RECORD = "client-connection/browser-session"  # dsh generates it at boot if the file has none


def list_key_names(text: str) -> list[str]:
    """Return the names of the stored keys and records, without the record that dsh generates."""
    return [name for name in _parse_entries(text) if name != _SIGNING_RECORD]


def was_recreated(old_text: str, new_text: str) -> bool:
    """Return True if dsh has generated the signing record of `new_text` since the file held `old_text`."""
    return _parse_entries(new_text).get(_SIGNING_RECORD) not in (None, _parse_entries(old_text).get(_SIGNING_RECORD))


def merge_entries(old_text: str, new_text: str) -> str:
    """Return `new_text` with the entries that only `old_text` has, or `old_text` if `new_text` adds nothing to it."""
    old_document, new_document = _parse_document(old_text), _parse_document(new_text)
    if "version" not in new_document or old_text.startswith(new_text):
        return old_text
    if "version" not in old_document:
        old_document = {"refs": old_document}
    for section in _SECTIONS:
        entries = {**yamltext.as_mapping(old_document.get(section)), **yamltext.as_mapping(new_document.get(section))}
        if entries:
            new_document[section] = entries
    return yamltext.dump(new_document)


def _parse_document(text: str) -> dict[str, Any]:
    return dict(yamltext.as_mapping(yamltext.load_or_none(text)))


def _parse_entries(text: str) -> dict[str, Any]:
    document = _parse_document(text)
    if "version" not in document:  # the flat format of dsh 0.1
        return document
    return {name: value for section in _SECTIONS for name, value in yamltext.as_mapping(document.get(section)).items()}
