"""A patch file, a plugin or a profile that is a link to somewhere outside the home."""

import os

import pytest
from rig import plugins
from rig.deployment import PATCH, write
from rig.links import move_behind_link
from rig.model import tool
from rig.packages import bundle
from rig.waiting import until


def test_a_linked_patch_is_written_through_its_link_but_not_by_an_agent(dshd):
    dotfile = move_behind_link(dshd.home / PATCH, dshd.root / "dotfiles/patch.yml")
    original = dotfile.read_text()
    good = dshd.start({"approval": "never"}).await_all_good()

    client, change = dshd.client(), dshd.plugin_change("added")
    client.prompt(client.open_chat(dshd.workspace), tool("double_evolve", change_dir=str(change)))
    until(lambda: f"it would write {dotfile}" in dshd.ctl("evolutions"), every=0.5)
    assert dotfile.read_text() == original

    dshd.ctl("evolve", change)
    assert "./plugins/added.mjs" in dotfile.read_text()
    assert "+    - id: added" in dshd.ctl("diff", good)
    assert f"Written through links: {dotfile}" in dshd.ctl("rollback", good)
    assert dotfile.read_text() == original

    dshd.await_all_good()
    with dshd.crashing():
        dotfile.write_text("")
    dshd.await_incident()
    assert dotfile.read_text() == original
    assert (dshd.home / PATCH).is_symlink()


def test_recovery_disables_a_linked_plugin_and_names_the_snapshot_with_its_working_code(dshd):
    source = bundle(dshd.root / "source", "linked", plugins.doing(""))
    dshd.install_plugin(source)
    good = dshd.start().await_all_good()

    with dshd.crashing():
        write(source / "index.js", plugins.EXITS_SILENTLY)
    incident = dshd.await_incident()

    assert "disabled bundle linked" in incident["repairs"][0]["steps"][0]
    assert f"`dshd ctl rollback {good}`" in incident["text"]
    assert (source / "index.js").read_text() == plugins.EXITS_SILENTLY

    dshd.ctl("rollback", good)
    assert (source / "index.js").read_text() == plugins.doing("")


@pytest.mark.parametrize("linked_path", ["profiles/web", pytest.param("profiles", marks=pytest.mark.exhaustive)])
def test_a_linked_profile_gets_trials_and_evolves(dshd, linked_path):
    move_behind_link(dshd.home / linked_path, dshd.root / "dotfiles/deeply/nested/target")
    dshd.install_plugin(bundle(dshd.root / "first", "first", plugins.doing("")))
    dshd.start()

    assert "broken on purpose" in dshd.ctl("evolve", dshd.plugin_change("bad", plugins.THROWS), expect=1)
    dshd.ctl("evolve", "--plugin", bundle(dshd.root / "second", "second", plugins.doing("")))

    assert (dshd.home / linked_path).is_symlink()
    for name in ("first", "second"):
        assert os.path.samefile(dshd.home / "profiles/web/node_modules" / name, dshd.root / name)
