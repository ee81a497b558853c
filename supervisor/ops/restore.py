"""`restore`: put back what a wiped configuration file has lost."""

from ...base.threads import in_thread
from ...testbed import truncation
from ..writer import Request
from .lifecycle import Now, confirm_start
from .table import Call, Done, operation


@operation("restore")
async def restore_wiped_files(call: Call, arguments: Now) -> Done:
    """Put back the variables, keys and rows of a wiped file from last known good. Every other edit stays."""
    parts, site = call.parts, call.parts.site

    def build_request() -> Request:
        present = restored = site.capture()
        wiped_paths: list[str] = []
        for _, good in parts.known_good.trees(present)[:1]:
            wiped_paths = list(truncation.find_wiped_entries(site.home, good.config, present.config))
            for path in wiped_paths:
                restored = restored.with_text(path, truncation.restore_text(path, good.text(path), present.text(path)))
        return Request(f"restored {', '.join(wiped_paths)} from last known good", "rollback", present, restored)

    request = await in_thread(build_request)
    if request.old == request.new:
        return Done(message="No file is wiped, so nothing was changed.")
    if not arguments.now:
        await parts.drain.wait(call.report)
    async with parts.writer.lock:
        await parts.writer.apply(request)
    message = f"dshd {request.what}. {site.command('undo')} takes that back."
    if not site.intent.stopped:
        message += f" {(await confirm_start(parts, 'was restarted')).message}"
    return Done(message=message)
