"""From nothing to a dsh that works, and the choice of that dsh."""

import os
import pty
import re
import select

import psutil
import pytest
from playwright.sync_api import sync_playwright
from rig import programs
from rig.cases import cases
from rig.client import Client
from rig.deployment import Deployment, write
from rig.waiting import until

HOMES = {
    "plain": "home",
    "spaces": "my dsh home/我的 家",
    "long": "long-" * 30,
    "all of it": "我的 dsh home " * 12 + "x",
}


@pytest.mark.parametrize("name", cases(HOMES, usually=["all of it"]))
def test_a_first_run_on_an_empty_home_works_whatever_its_path(tmp_path, name):
    with Deployment(tmp_path, dsh=None, home_name=name) as dshd:
        dshd.start().completes_a_turn()
        assert dshd.state.stat().st_mode & 0o777 == 0o700

        dshd.ctl("evolve", dshd.plugin_change("hello"))
        dshd.daemon.kill()
        dshd.daemon.wait()
        dshd.launch().await_main()
        dshd.completes_a_turn()


def test_on_a_terminal_it_prints_a_link_whose_page_loads_in_a_browser(empty):
    chromium = programs.system_program("chromium")
    screen, terminal = pty.openpty()
    empty.spawn(empty.program, "run", "--port", empty.port, stdout=terminal, stderr=terminal)
    printed = bytearray()

    def link():
        printed.extend(os.read(screen, 4096) if select.select([screen], [], [], 0)[0] else b"")
        return re.search(r"Open dsh at (\S+)\s", printed.decode())

    url = until(link)[1]
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=[only_loopback]).new_page(locale="en-US")
        page.goto(url)
        shown = until(lambda: re.search("new session|failed to load plugins", page.inner_text("body").lower()), every=1)
    os.close(screen)
    os.close(terminal)

    assert shown[0] == "new session"


@pytest.fixture
def with_old_chats(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        by_hand, url = dshd.start_dsh_by_hand()
        dshd.completes_a_turn(Client(url))
        by_hand.terminate()
        by_hand.wait()
        dshd.dsh = None
        yield dshd


def test_another_dshs_chats_are_never_opened_with_the_bundled_one_unasked(with_old_chats):
    dshd, files = with_old_chats, with_old_chats.files()

    problem = dshd.launch().await_main("down")["problems"][0]

    assert "holds chats of another dsh" in problem and "--dsh" in problem
    assert "holds chats of another dsh" in dshd.ctl("check", expect=1)
    assert dshd.files() == files
    assert dshd.servers() == []

    cache = dshd.root / "user/.npm/_npx/0123abcd"
    cache.parent.mkdir(parents=True)
    cache.symlink_to(programs.TOOLS / "pinned")
    assert dshd.await_main()["version"] == "0.1.0-rc.8"


def test_the_users_dsh_on_path_is_preferred_and_a_namesake_is_passed_over(empty):
    write(empty.root / "bin/dsh", '#!/bin/sh\necho "Distributed Shell / Dancer\'s shell version 0.25.10"\n', 0o755)
    folders = [empty.root / "bin", os.path.dirname(programs.DSHD), os.path.dirname(programs.NPM_PINNED), programs.PATH]
    empty.environment["PATH"], empty.dsh = os.pathsep.join(map(str, folders)), None

    assert empty.launch().await_main()["version"] == "0.1.0-rc.8"


def test_the_workspace_never_holds_the_home_by_default(dshd):
    dshd.workspace = dshd.root

    main = dshd.launch().await_main()

    assert psutil.Process(main["pid"]).cwd() == str(dshd.root / "user/dsh-workspace")


def test_a_dsh_that_was_adopted_is_the_one_that_is_started_again(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        by_hand, _ = dshd.start_dsh_by_hand()
        dshd.dsh = None
        dshd.launch().await_main()

        by_hand.kill()  # and nobody reaps it

        assert dshd.await_main(other_than=by_hand.pid)["version"] == "0.1.0-rc.8"
        assert dshd.metric("dshd_restarts_total", reason="frozen") == 0


@pytest.mark.exhaustive
def test_a_rollback_never_moves_on_to_a_newer_dsh(tmp_path):
    with Deployment(tmp_path, programs.NPM_PINNED) as dshd:
        taken = dshd.furnish().json("snapshot")["id"]  # with no dshd yet, it notes the bundled dsh

        dshd.start().ctl("rollback", taken)

        assert dshd.await_main()["version"] == "0.1.0-rc.8"
