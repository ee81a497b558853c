"""The panels, in the real UI of dsh."""

import json
import signal

import httpx
import pytest
from playwright.sync_api import expect
from rig import plugins
from rig.browser import MARKUP, card, chromium, press, tab
from rig.crew import END, Crew, steps
from rig.deployment import Deployment
from rig.model import tool

pytestmark = pytest.mark.xdist_group("panels")


@pytest.fixture(scope="module")
def dshd(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("panels")) as deployment:
        yield deployment.furnish().start({"plans.resume_after": "1h", "health.stable_after": "100ms"})


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def chat(dshd):
    """A planner, whose folder has a board."""
    opened = dshd.client().open_chat(dshd.workspace, "endeavour")
    dshd.client().ask(opened, tool("status_init", title="The long haul"))
    return opened


@pytest.fixture(scope="module")
def page(dshd, browser, chat):
    with tab(browser) as opened:
        opened.goto(f"{dshd.json('url')['url']}#dshd-chat={chat}")
        yield opened


def part(page, name):
    return page.locator(f"[data-dshd={name}]")


def open_settings(page):
    page.get_by_text("More", exact=True).click()
    page.get_by_text("Settings", exact=True).click()
    press(page, "Self-management")
    return part(page, "settings")


def test_a_chats_plan_and_board_are_beside_its_composer_and_in_the_sidebar(dshd, page, chat):
    Crew(dshd.model).at("start a", END)
    dock = part(page, "dock")
    expect(dock).to_contain_text("The long haul")

    dshd.plan_made_by(chat, tool("endeavour_plan", title=MARKUP, brief="Why", tasks_json=json.dumps(steps("a"))))

    expect(dock.locator(".badge").first).to_have_text("Challenger stopped")
    expect(dock.get_by_role("heading").first).to_have_text(MARKUP)
    press(dock, "Open Challenger")
    press(dock, "Open Endeavour")
    press(page, "Plans")
    expect(card(page, "Status boards")).to_contain_text("The long haul")
    press(card(page, "Plans"), "Resume")
    expect(card(page, "Plans")).to_contain_text("1 of 1 confirmed")
    assert part(page, "panel").locator("img").count() == 0


def test_the_cards_in_settings_work_by_keyboard_and_share_one_poll(dshd, page):
    settings = open_settings(page)
    expect(card(settings, "Twin")).to_be_visible()
    for _ in range(3):  # past the two buttons at the top of Settings
        page.keyboard.press("Tab")
    expect(settings.get_by_role("button", name="Check")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(settings.get_by_role("dialog")).to_contain_text("Restart main?")
    page.keyboard.press("Escape")
    expect(settings.get_by_role("button", name="Restart")).to_be_focused()

    polls = []
    page.on("request", lambda request: polls.append(request.post_data) if "/double/ui" in request.url else None)
    settings.get_by_label("Label (optional)").press_sequentially("from inside\n")

    expect(card(settings, "Snapshots")).to_contain_text("from inside")
    page.wait_for_timeout(200)
    assert dshd.json("snapshots")["snapshots"][-1]["label"] == "from inside"
    assert len(polls) == len(set(polls)) > 1
    page.keyboard.press("Escape")
    expect(settings).to_have_count(0)


def test_the_open_tab_leads_to_the_page_while_dsh_is_down_and_then_tells_how_the_restart_went(dshd, page):
    banner = part(page, "banner")
    press(page, "Plans")
    # The bundled dsh leaves an open tab blank after a restart, so it is reloaded.
    with page.expect_event("load"), dshd.crashing():
        expect(part(page, "panel").get_by_role("alert")).to_contain_text("dsh does not answer")
        press(page, "Automation tasks")
        with page.context.expect_page() as opening:
            banner.get_by_role("link").click(no_wait_after=True)
            dshd.daemon.send_signal(signal.SIGCONT)
    expect(card(opening.value, "Health")).to_be_visible()
    opening.value.close()

    expect(banner).to_contain_text("dsh was killed, and is back")
    press(banner, "Dismiss")
    expect(banner.locator(".notice")).to_have_count(0)
    dshd.await_main()


def test_a_draft_outlasts_a_restart_and_the_banner_tells_of_an_evolve_that_was_rolled_back(dshd, browser, chat):
    with tab(browser) as page:
        page.goto(f"{dshd.json('url')['url']}#dshd-chat={chat}")
        expect(part(page, "dock")).to_be_attached()
        page.locator("[contenteditable=true]").fill("half a thought")
        fails_on_main = plugins.doing(f"if ({plugins.ON_MAIN}) throw new Error('only on main')")

        with page.expect_event("load", timeout=120_000):
            dshd.ctl("evolve", dshd.plugin_change("shy", fails_on_main), expect=1)

        expect(part(page, "banner")).to_contain_text("rolled-back")
        expect(part(page, "banner")).not_to_contain_text("dshd ctl undo")
        expect(page.locator("[contenteditable=true]")).to_have_text("half a thought")


def test_code_of_ours_that_is_broken_leaves_dsh_working(dshd, browser, chat):
    assert httpx.get(f"http://127.0.0.1:{dshd.port}/double/panel/embed.js", trust_env=False).status_code == 401
    assert dshd.client().route("GET", "/double/panel/..%2Fweb.py").status_code == 404
    with tab(browser, locale="zh-CN") as page:
        page.route("**/double/panel/plans.js", lambda route: route.fulfill(body="{(", content_type="text/javascript"))
        page.goto(f"{dshd.json('url')['url']}#dshd-chat={chat}")

        expect(part(page, "dock")).to_be_attached()
        page.locator("[contenteditable=true]").fill("@@say still works")
        page.keyboard.press("Enter")
        expect(page.get_by_text("still works", exact=True)).to_be_visible()
        press(page, "计划")
        expect(part(page, "panel")).to_contain_text("dshd 面板未能加载")

    main = dshd.status()["main"]
    assert (main["state"], main["problems"]) == ("healthy", [])


def test_the_panel_says_when_dshd_is_gone(dshd, browser, chat):
    with tab(browser) as page:
        page.goto(f"{dshd.json('url')['url']}#dshd-chat={chat}")
        expect(part(page, "dock")).to_be_attached()
        press(page, "Plans")
        expect(card(page, "Status boards")).to_be_visible()

        dshd.daemon.kill()

        expect(part(page, "panel")).to_contain_text("dshd does not answer")
