import pytest
from dshd.base.errors import Refused
from dshd.harness.bridge import ACCESS, FULL_ACCESS, Chat
from dshd.supervisor.consent import rule
from dshd.supervisor.messenger import Allowance
from dshd.supervisor.ops import OPERATIONS


@pytest.mark.parametrize("access", [*ACCESS, None, "custom"])
@pytest.mark.parametrize("policy", ["sandboxed", "always", "never"])
def test_only_full_access_or_the_setting_spares_an_approval_and_nothing_unlocks_the_rest(policy, access):
    spared = policy == "never" or (policy, access) == ("sandboxed", FULL_ACCESS)
    rulings = [rule(marked, policy, access) for marked in ("free", "approved", "never")]
    assert rulings == ["go", "go" if spared else "ask", "refuse"]


def test_what_an_agent_may_do_alone_and_may_never_do_is_exactly_this():
    def marked(how):
        return {name for name, operation in OPERATIONS.items() if operation.agent == how}

    on_plans = {f"plan {verb}" for verb in ("create", "verify", "hold", "resume", "retry", "cancel", "model")}
    assert marked("never") == {"url", "logs", "approve", "reject", "board resume", "notify test", *on_plans}
    of_seats = {name for name, operation in OPERATIONS.items() if operation.tool_only}
    families = {
        "endeavour",
        "challenger",
        "orchestrate",
        "task",
        "party",
        "work",
        "member",
        "validation",
        "verification",
    }
    assert {name.partition("_")[0] for name in of_seats} == {*families, "status"}
    assert marked("free") - of_seats == {
        *("plan list", "plan show", "board", "overview"),
        *("status", "snapshot", "snapshots", "diff", "verify", "check", "evolutions", "incidents", "approvals", "comm"),
        *(f"testbed {verb}" for verb in ("init", "up", "diff", "baseline")),
        *(f"twin {verb}" for verb in ("status", "message", "read", "threads")),
    }


@pytest.mark.parametrize(
    ("chat", "prompts", "has_a_person"),
    [("a", "ask", True), ("a", "never", False), ("dshd-twin-read-only", "ask", False)],
)
def test_dshs_prompt_is_used_only_where_someone_will_see_it(chat, prompts, has_a_person):
    assert Chat(id=chat, prompts=prompts).has_a_person == has_a_person


def test_agents_get_so_many_messages_in_any_hour():
    allowance = Allowance(2)
    allowance.spend(0)
    allowance.spend(3000)
    with pytest.raises(Refused, match="within an hour"):
        allowance.spend(3599)
    allowance.spend(3600)
    with pytest.raises(Refused):
        allowance.spend(3601)
