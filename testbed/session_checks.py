"""Whether another dsh can use the user's chats, tested on the copies in a trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..harness import session_logs
from ..harness.api.adapters import LIST_TIMEOUT_SECONDS
from ..harness.api.client import DshClient
from ..harness.api.errors import CallFailedError, EndpointNotFoundError, UnavailableError
from ..harness.findings import Finding
from ..harness.home import Home
from ..harness.session_logs import StoredSession
from ..harness.smoke_test import SmokeTest


@dataclass(frozen=True)
class SessionChecks:
    sessions: tuple[StoredSession, ...] = ()
    """Newest first."""
    is_downgrade: bool = False
    """An older dsh is not expected to read what a newer one wrote, so those sessions are named and not continued."""
    samples: tuple[StoredSession, ...] = ()
    """The sessions to continue. `stage_samples` chooses them."""

    def stage_samples(self, staged_home: Home, workspaces_directory: Path) -> "SessionChecks":
        """Choose the samples, and give each an empty workspace, so that no hook runs in the user's own. Blocks."""
        samples: list[StoredSession] = []
        for index, session in enumerate(choose_samples(self.sessions)):
            workspace = workspaces_directory / f"chat-{index}"
            workspace.mkdir()
            if session_logs.move_session(staged_home, session, workspace):
                samples.append(session)
        return replace(self, samples=tuple(samples))

    async def find_inaccessible(self, client: DshClient) -> list[StoredSession]:
        """Return the sessions that dsh does not list or cannot read after a downgrade."""
        if not (self.is_downgrade and self.sessions):
            return []
        try:
            listed_ids = {session["sessionId"] for session in await client.list_sessions(LIST_TIMEOUT_SECONDS)}
        except (CallFailedError, UnavailableError):
            return list(self.sessions)
        return [
            session
            for session in self.sessions
            if session.id not in listed_ids or not await _is_readable(client, session.id)
        ]


def choose_samples(sessions: Sequence[StoredSession]) -> list[StoredSession]:
    """Return the first of `sessions` for each format and preset."""
    samples: dict[tuple[int, str | None], StoredSession] = {}
    for session in sessions:
        samples.setdefault((session.format, session.preset), session)
    return list(samples.values())


async def continue_sessions(smoke_test: SmokeTest, sessions: Sequence[StoredSession]) -> list[Finding]:
    """Run a turn in each of `sessions`, and return a finding for each that fails."""
    findings: list[Finding] = []
    for session in sessions:
        for failure in await smoke_test.continue_session(session.id):
            kind = f"format {session.format}, preset {session.preset or 'default'}"
            findings.append(Finding("session", session.id, f"chat {session} ({kind}) cannot be continued: {failure}"))
    return findings


async def _is_readable(client: DshClient, session_id: str) -> bool:
    try:
        state = await client.get_session_state(session_id)
        if state:
            await client.read_events(session_id, state, message_count=1)
    except (EndpointNotFoundError, UnavailableError):
        return True  # unknown
    except CallFailedError:
        return False
    return state is not None
