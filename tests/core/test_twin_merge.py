import pytest
from dshd.base.errors import Conflict
from dshd.harness.home import CREDENTIALS, ENV, Home
from dshd.testbed.twin import Crossing, merge

from .homes import MODULES, PATCH, Link

A1, A2, A3, B = "- id: a\n  x: 1\n", "- id: a\n  x: 2\n", "- id: a\n  x: 3\n", "- id: b\n"


@pytest.mark.parametrize(
    ("baseline", "sender", "receiver", "merged"),
    [
        ({PATCH: A1}, {PATCH: A2}, {PATCH: "# mine\n" + A1 + B}, {PATCH: "# mine\n" + A2 + B}),
        ({PATCH: A1 + B}, {PATCH: A1}, {PATCH: A2 + B}, {PATCH: A2}),
        ({ENV: "A=1\nB=1\n"}, {ENV: "A=2\n"}, {ENV: "A=1\nB=1\nC=1\n"}, {ENV: "A=2\nC=1\n"}),
        ({}, {"AGENTS.md": "same"}, {"AGENTS.md": "same"}, {"AGENTS.md": "same"}),
        ({CREDENTIALS: "old"}, {CREDENTIALS: "the sender's"}, {CREDENTIALS: "own"}, {CREDENTIALS: "own"}),
    ],
)
def test_the_receiver_keeps_its_own_changes_and_credentials(tree_of, baseline, sender, receiver, merged):
    assert merge(*map(tree_of, (baseline, sender, receiver))) == tree_of(merged)


@pytest.mark.parametrize(
    ("path", "texts", "named"),
    [
        (PATCH, (A1, A2, A3), f"{PATCH} (row a)"),
        (ENV, ("A=1", "A=2", ""), ".env (A)"),
        ("AGENTS.md", "123", "AGENTS.md"),
    ],
)
def test_a_true_conflict_is_refused_by_name(tree_of, path, texts, named):
    with pytest.raises(Conflict) as refusal:
        merge(*(tree_of({path: text}) for text in texts))
    assert f"cannot go on: {named} changed both on main and in the twin" in str(refusal.value)


def test_paths_lead_into_the_twin_there_and_into_main_again_on_the_way_back(tree_of):
    home = tree_of({}).home.path
    twin_home, link = home / "double/testbed", f"{MODULES}/linked"
    crossing = Crossing(Home(home), Home(twin_home), aliases=("/alias",))
    main = tree_of({PATCH: f"- id: a\n  dir: {home}/a\n", ENV: "DIR=/alias/b\n", link: Link("../../../../outside")})

    baseline = crossing.to_twin(main)
    assert (baseline.text(PATCH), baseline.text(ENV)) == (f"- id: a\n  dir: {twin_home}/a\n", f"DIR={twin_home}/b\n")
    assert baseline.store.links(baseline.id) == {link: "../../../../../../outside"}

    twin = baseline.with_text(PATCH, baseline.text(PATCH) + f"- id: b\n  dir: {twin_home}/c\n")
    expected = main.with_text(PATCH, main.text(PATCH) + f"- id: b\n  dir: {home}/c\n")
    assert crossing.onto_main(baseline, twin, main) == expected
