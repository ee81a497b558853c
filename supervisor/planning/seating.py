"""Opening the chat of a seat: its preset, its access and its model."""

from collections.abc import Awaitable, Callable

from ...base.errors import Refused
from ...harness.api.client import DshClient
from ...harness.bridge import ACCESS, BASE_PRESET
from ...harness.sight import Sight
from ...plans.commands import Freeze, Rebind
from ...plans.founding import CHALLENGER
from ...plans.model import Plan, Seat
from . import routes


async def open_chat(
    client: DshClient, plan: Plan, seat: Seat, look: Callable[[], Awaitable[Sight]]
) -> Freeze | Rebind | None:
    """Safe to repeat. Returns what the plan has to record: the model, or that this chat cannot be used."""
    assert seat.session
    sight = await look()
    if sight.is_archived and seat.route is None:
        return Rebind(seat.name)
    if not sight.exists:  # only then: asked for a chat that has begun, dsh makes another
        if is_challenger := seat.name == CHALLENGER:
            await client.create_session(plan.charter.workspace, seat.session, CHALLENGER)
        else:
            await client.create_session_preferring(plan.charter.workspace, seat.session, BASE_PRESET)
        await client.rename_session(seat.session, "Challenger" if is_challenger else f"Plan {plan.id}: {seat.name}")
        sight = await look()
    if (access := await _access_for(client, plan, seat, sight)) != sight.access:
        await client.set_access(seat.session, access or "")
        if (await look()).access != access:
            raise Refused(f"dsh has no permission preset {access}")
    if seat.route is not None:
        return None
    wanted = plan.charter.reviewer_route if "reviewer" in seat.roles else plan.charter.route
    return Freeze(seat.name, await routes.completed(client, wanted, routes.from_wire(sight.route)))


async def _access_for(client: DshClient, plan: Plan, seat: Seat, sight: Sight) -> str | None:
    """Its planner's. Once it has begun, what a person has taken from either of them is not given back."""
    if plan.charter.access is None or plan.planner.session is None:
        return sight.access
    planner = await client.get_session_state(plan.planner.session)
    bounds = (plan.charter.access, planner and planner.access, seat.route is not None and sight.access)
    return next((each for each in ACCESS if each in bounds), plan.charter.access)
