"""Telling each chat how its errands ended, once its dsh is there to be told."""

import asyncio
import logging

from ..harness.api.errors import CallFailedError, NoResponseError, UnavailableError
from ..harness.api.types import make_text_content
from .errands import Errand
from .ops import dispatch
from .pair import Pair

log = logging.getLogger("dshd")

SAVED_AFTER_SECONDS = 2.0  # dsh accepts a prompt before it has written it down
RETRY_SECONDS = 1.0


async def run(pair: Pair) -> None:
    errands = pair.errands
    for errand in [each for each in errands.unsettled.values() if each.id in errands.cut_short]:
        errands.cut_short.remove(errand.id)
        outcome = (
            "dshd was restarted in the middle of it. An evolve is finished or taken back: see `dshd ctl evolutions`"
        )
        pair.note("dshd", errand.what, outcome, ok=False)
        await dispatch.close(pair, errand, "done", outcome)
    while True:
        await pair.main.pulse.until(lambda: any(each.is_over for each in errands.unsettled.values()))
        await asyncio.gather(*(_deliver(pair, each) for each in errands.unsettled.values() if each.is_over))


async def _deliver(pair: Pair, errand: Errand) -> None:
    """Its fixed id makes it safe to repeat."""
    parts = pair.parts_of(errand.side)
    life = parts.keeper.life
    if not (life and parts.main_works and errand.chat and errand.owed):
        return await asyncio.sleep(RETRY_SECONDS)
    told = f"[dshd] Request {errand.id} ({errand.what}) has ended.\n{errand.outcome}"
    try:
        await life.instance.client.send_prompt(errand.chat.principal, make_text_content(told), errand.owed)
    except (NoResponseError, UnavailableError):
        return await asyncio.sleep(RETRY_SECONDS)
    except CallFailedError as error:
        log.warning("cannot tell chat %s how request %d ended: %s", errand.chat.id, errand.id, error)
    await life.instance.wait(SAVED_AFTER_SECONDS)
    if not life.instance.exited.is_set():
        errand.owed = None
        await pair.errands.save(errand)
    return None
