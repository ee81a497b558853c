"""Trying the notifications."""

from ...base.errors import Refused
from .table import Arguments, Call, Result, operation


class Tried(Result):
    errors: dict[str, str | None]
    """By sink. None where it was delivered."""
    note: str | None

    @property
    def succeeded(self) -> bool:
        return not any(self.errors.values())

    def __str__(self) -> str:
        lines = [f"{sink:9}{f'FAILED: {error}' if error else 'delivered'}" for sink, error in self.errors.items()]
        return "\n".join([*lines, self.note] if self.note else lines)


@operation("notify test", agent="never")
async def try_sinks(call: Call, arguments: Arguments) -> Tried:
    """Send a test notification to the webhook and to the command hook, once each. Exits 1 if either fails."""
    site, notifications = call.pair.main.site, call.pair.notifications
    site.note_changed_settings()
    note = site.troubles.get("settings")
    if not notifications.outboxes:
        remedy = note or f"Set notify.webhook or notify.command in {site.settings_file}"
        raise Refused(f"cannot send a notification: no sink is in force. {remedy}")
    errors = await notifications.test()
    return Tried(errors={sink: str(error) if error else None for sink, error in errors.items()}, note=note)
