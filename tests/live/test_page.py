"""dshd's page, in a browser. It is loaded once, and has to follow all that happens after that."""

import json
import re

import pytest
from playwright.sync_api import expect
from rig.browser import MARKUP, card, chromium, press, tab
from rig.crew import END, Crew, Pause, steps, write_plan
from rig.deployment import PATCH, Deployment, plugin_row, seat, write
from rig.model import tool
from rig.waiting import until

pytestmark = pytest.mark.xdist_group("page")

CLEAR_SCREEN = "\x1b[2J"


@pytest.fixture(scope="module")
def dshd(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("page")) as deployment:
        yield deployment.furnish().start({"plans.resume_after": "1h", "health.stable_after": "500ms"})


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def page(dshd, browser):
    with tab(browser) as opened:
        opened.goto(dshd.json("url")["page"])
        yield opened


@pytest.fixture(autouse=True)
def no_markup_takes_effect(page):
    yield
    assert page.locator("img").count() == 0


def state_of(page, role):
    return page.locator(f"[data-role={role}] .badge")


def is_harmless_and_whole(printed):
    return MARKUP in printed and "\x1b" not in printed


def test_it_goes_through_a_recovery_and_a_rollback_that_asks_first(dshd, page):
    page.get_by_label("Label (optional)").fill("the start")
    press(page, "Take snapshot")
    start = page.locator("[data-snapshot]", has_text="the start")
    expect(start).to_be_visible()
    dshd.write("profiles/web/plugins/loud.mjs", f"export function apply() {{ throw new Error({json.dumps(MARKUP)}) }}")
    dshd.add_rows(plugin_row("loud") + "- id: [unclosed\n")
    expect(page.get_by_text("The next boot will fail")).to_be_visible()

    dshd.crash()

    expect(state_of(page, "main")).to_have_text("Recovering")
    expect(card(page, "Incidents")).to_contain_text("Repaired")
    expect(page.locator(".legend")).to_contain_text(re.compile("Healthy.*Recovering.*Incidents"))
    expect(page.locator(".notice", has_text="Main: Degraded")).to_contain_text(MARKUP)
    assert is_harmless_and_whole(dshd.ctl("status"))

    press(start, "Roll back")
    expect(page.get_by_role("dialog").locator(".add", has_text="id: loud")).to_be_visible()
    page.keyboard.press("Enter")  # the harmless button has the focus
    expect(start.get_by_role("button", name="Roll back")).to_be_focused()
    assert "loud" in dshd.read(PATCH)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").locator(".add", has_text="id: loud")).to_be_visible()
    dshd.write("skills/new/SKILL.md", "not in the diff that is shown")
    press(page.get_by_role("dialog"), "Roll back")
    expect(page.locator(".toast", has_text="has changed since it was shown")).to_be_visible()
    assert dshd.read("skills/new/SKILL.md")
    press(start, "Roll back")
    expect(page.get_by_role("dialog")).to_contain_text("skills/new/SKILL.md")
    press(page.get_by_role("dialog"), "Roll back")
    expect(page.locator(".toast", has_text="Rolled back")).to_contain_text("Main is healthy")
    expect(page.locator("[data-role=main]").get_by_role("img", name="up")).to_have_count(4)
    assert "loud" not in dshd.read(PATCH)


def test_the_twin_is_woken_and_messaged_and_its_evolve_is_approved(dshd, page):
    twin, box = card(page, "Twin"), page.get_by_label("Message the twin")
    press(twin, "Wake")
    expect(state_of(page, "testbed")).to_have_text("Healthy")
    assert dshd.client("testbed").route("GET", "/double/panel/embed.js").status_code == 404

    box.fill(f"@@say {MARKUP}")
    box.press("Enter")
    expect(twin.locator(".answer").last).to_have_text(MARKUP)

    write(dshd.twin / f"skills/{MARKUP}.md", "right \u202eto left\n")
    write(dshd.twin / "profiles/web/plugins/hello.mjs", "export function apply() {}")
    write(dshd.twin / PATCH, plugin_row("hello"))
    box.fill(tool("twin_evolve"))
    box.press("Enter")
    box.press_sequentially("half a thought")
    request, pid = card(page, "Request 1"), dshd.pid
    expect(request).to_contain_text(f"skills/{MARKUP}.md")
    shown, exact = request.locator(".diff").text_content(), dshd.json("approvals")["approvals"][0]["details"]
    assert shown.strip() == exact.replace("\u202e", "\\u202e")
    expect(box).to_be_focused()
    expect(box).to_have_value("half a thought")

    press(request, "Approve")

    expect(card(page, "Evolutions").locator("[aria-current]")).to_have_text("Trial")
    expect(card(page, "Evolutions")).to_contain_text("Applied")
    assert dshd.pid != pid and "hello" in dshd.read(PATCH)
    twin.get_by_role("button", name=re.compile("Twin.s chat")).click()
    expect(twin.get_by_role("log")).to_contain_text(re.compile("Tool call.*twin_evolve"))


def test_a_call_that_waits_is_given_up_when_its_tab_goes(dshd, browser):
    dshd.ctl("testbed", "up")
    with tab(browser) as other:
        other.goto(dshd.json("url")["page"])
        card(other, "Twin").get_by_role("textbox").fill("@@hold")
        press(other, "Send")
        assert dshd.model.holding.wait(60)

    until(lambda: "given up" in dshd.poll("comm")["entries"][-1]["outcome"])
    dshd.model.release.set()


def test_a_plan_stops_and_is_resumed(dshd, page):
    crew, tasks = Crew(dshd.model), steps("a", "b", "c")
    tasks[1]["title"] = MARKUP + CLEAR_SCREEN
    crew.at("report b", END)
    number = dshd.json("plan", "create", write_plan(dshd, title=tasks[1]["title"], tasks=tasks, effort="low"))["id"]
    plan = page.locator(f"[data-plan='{number}']")
    first, second = plan.locator("[data-task=a]"), plan.locator("[data-task=b]")

    expect(plan.locator(".stage")).to_have_text(["Finished", "Challenger stopped", "Waiting to start"])
    expect(plan.locator("[data-seat=challenger]")).to_contain_text(re.compile("thinking low.*Its turn ended early"))
    link = plan.get_by_role("link", name="Open chat").get_attribute("href")
    assert link.endswith(seat(dshd.json("plan", "show", number), "challenger")["session"])
    expect(second).to_contain_text(MARKUP)
    assert is_harmless_and_whole(dshd.ctl("plan", "show", number)) and is_harmless_and_whole(dshd.ctl("status"))
    first.locator("summary").click()
    frozen, running = plan.locator(".timer").all_text_contents()[:2]
    expect(second.locator(".timer")).not_to_have_text(running)
    expect(first.locator(".timer")).to_have_text(frozen)

    press(plan, "Resume")

    press(plan, "Confirm finished")
    expect(plan.locator(".stage")).to_have_text(["Confirmed"] * 3)
    expect(first.get_by_text("a is done")).to_be_visible()
    plan.get_by_text("model for the next plan").click()
    plan.get_by_label("Model").fill("deepseek-v4-pro")
    press(plan, "Choose")
    expect(plan).to_contain_text("next plan: deepseek-v4-pro")


def test_a_party_shows_its_graph_seats_and_leases_also_in_chinese_in_the_dark_on_a_phone(dshd, browser):
    pause = Crew(dshd.model).at("submit b", Pause())
    needs = {"a": [], "b": ["a"], "c": ["a", "b"]}
    tasks = [task | {"needs": needs[task["id"]], "writes": task["id"]} for task in steps(*needs)]
    number = dshd.json("plan", "create", write_plan(dshd, kind="party", tasks=tasks))["id"]
    pause.wait()

    with tab(browser, locale="zh-CN", color_scheme="dark", viewport={"width": 360, "height": 740}) as phone:
        phone.goto(dshd.json("url")["page"])
        plan = phone.locator(f"[data-plan='{number}']")
        expect(plan.locator(".stage")).to_have_text(["已提交", "进行中", "等待开始"])
        expect(plan.locator("[data-seat]", has_text="工作中")).to_contain_text(re.compile(r"租约 \d+:\d\d"))
        lefts = [node.bounding_box()["x"] for node in plan.locator(".node").all()]
        assert lefts[0] < lefts[1] < lefts[2] and plan.locator(".edges path").count() == 4  # a to c passes b's layer
        assert phone.evaluate("document.documentElement.scrollWidth") == 360
        expect(card(phone, "计划")).to_have_css("background-color", "rgb(28, 30, 34)")
        pause.over.set()
        expect(plan.locator(".stage")).to_have_text(["已确认"] * 3)


def test_a_hidden_tab_asks_nothing_and_catches_up(dshd, page):
    hide = """(hidden) => {
        Object.defineProperty(document, 'hidden', { value: hidden, configurable: true })
        document.dispatchEvent(new Event('visibilitychange'))
    }"""
    page.evaluate(hide, True)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    dshd.ctl("snapshot", "-m", "unseen")
    page.wait_for_timeout(500)
    assert page.get_by_text("unseen").count() == 0 and asked == []

    page.evaluate(hide, False)

    expect(page.get_by_text("unseen")).to_be_visible()


def test_it_works_without_dsh_and_says_when_dshd_is_gone_and_when_its_login_has_ended(dshd, page):
    press(page, "Stop")
    press(page.get_by_role("dialog"), "Stop")
    expect(page.get_by_role("button", name="Start", exact=True)).to_be_visible()

    dshd.daemon.kill()
    dshd.daemon.wait()
    expect(page.get_by_role("alert")).to_contain_text("dshd does not answer")

    dshd.launch()

    expect(page.get_by_role("alert")).to_contain_text("dshd ctl url")
