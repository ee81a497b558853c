"""dsh's own options: given to dshd or kept from an adopted dsh, and never passed to a trial or the twin."""

import json
import socket

import httpx
import pytest
from rig import plugins, programs
from rig.cases import cases
from rig.client import Client
from rig.deployment import plugin_row, write
from rig.waiting import until

PUBLIC_URL = "https://dsh.example/ui/"
RECORDS_ADDRESS = "export const inject = ['webServer', 'webApp']\n" + plugins.doing(
    "fs.appendFileSync(%s, `${process.env.DSHD_LAUNCH.split(':')[0]} ${ctx.webServer.host} "
    "${ctx.webApp.getAdvertisedUrl()}\\n`)"
)


def make_tls_options(dshd):
    """The paths are relative to the working directory, as people type them."""
    subject = ["-subj", "/CN=dsh.example", "-days", "1", "-nodes", "-keyout", "key.pem", "-out", "cert.pem"]
    dshd.run(programs.system_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", *subject, check=True)
    return ["--tls-cert", "cert.pem", "--tls-key", "key.pem"]


def get_api_status(origin, host):
    return httpx.post(f"{origin}/api/none", headers={"Host": host}, verify=False, trust_env=False).status_code


OPTION_SETS = {"tls": ["tls"], "host": ["host"], "trusted": ["trusted"], "all": ["tls", "host", "trusted"]}


@pytest.mark.parametrize("names", cases(OPTION_SETS, usually=["all"]))
def test_an_adopted_dsh_stays_healthy_and_has_the_same_options_after_a_crash(dshd, names):
    options = {
        "tls": make_tls_options(dshd),
        "host": ["--host=127.0.0.2"],
        "trusted": ["--trusted-host", "dsh.example"],
    }
    by_hand, url = dshd.start_dsh_by_hand(options=[word for name in names for word in options[name]])
    origin = url.partition("/?")[0]
    dshd.configure({"health.frozen_after": "1s"})

    assert dshd.launch().await_main()["pid"] == by_hand.pid
    until(lambda: dshd.metric("dshd_probe_duration_seconds_count") > 12)  # three times `frozen_after`
    assert (dshd.pid, dshd.metric("dshd_restarts_total")) == (by_hand.pid, 0)
    dshd.stop_dshd()
    dshd.workspace = dshd.root / "user"  # relative paths must not depend on dshd's working directory
    dshd.launch().await_main()

    by_hand.kill()
    dshd.await_main(other_than=by_hand.pid)

    assert dshd.json("url")["url"].startswith(f"{origin}/?token=")
    assert get_api_status(origin, "dsh.example") == (401 if "trusted" in names else 403)
    assert any("keeps the options" in note for note in dshd.status()["notes"])
    dshd.completes_a_turn()


@pytest.mark.exhaustive
def test_tls_that_a_patch_turns_on_is_detected_in_an_adopted_dsh(dshd):
    make_tls_options(dshd)
    tls = json.dumps({"certFile": f"{dshd.workspace}/cert.pem", "keyFile": f"{dshd.workspace}/key.pem"})
    dshd.add_rows(f"- id: webserver\n  config:\n    host: 127.0.0.1\n    port: {dshd.port}\n    tls: {tls}\n")
    by_hand, _ = dshd.start_dsh_by_hand()

    assert dshd.launch().await_main()["pid"] == by_hand.pid
    assert dshd.json("url")["url"].startswith("https://")


@pytest.mark.parametrize("source", cases(["options", "patch"], usually=["options", "patch"]))
def test_only_main_gets_the_address_and_the_public_url(dshd, source):
    record = dshd.root / "addresses"
    dshd.add_plugin("recorder", RECORDS_ADDRESS % json.dumps(str(record)))
    if source == "options":
        dshd.run_arguments = ["--", "--host", "127.0.0.2", "--public-url", PUBLIC_URL]
    else:
        dshd.add_rows("- id: webserver\n  config:\n    host: 127.0.0.2\n    port: !!js ctx.webStartup.port\n")
        dshd.add_rows(f"- id: web-runtime\n  config:\n    publicUrl: {PUBLIC_URL}\n    openBrowser: false\n")
    dshd.start()

    with socket.create_server(("127.0.0.1", dshd.port + 1)), socket.create_server(("127.0.0.1", dshd.port + 2)):
        assert dshd.json("check")["ok"]
        dshd.ctl("testbed", "up")
    links = dshd.json("url")

    assert links["url"].startswith(f"{PUBLIC_URL}?token=")
    assert dshd.status()["main"]["url"] == PUBLIC_URL  # which the page links to
    dshd.completes_a_turn(Client(links["url"].replace(PUBLIC_URL, f"http://127.0.0.2:{dshd.port}/")))
    dshd.completes_a_turn(Client(links["testbed"]))
    assert httpx.URL(links["testbed"]).port == dshd.status()["testbed"]["port"] != dshd.port + 1
    addresses = {role: rest for role, _, rest in (line.partition(" ") for line in record.read_text().splitlines())}
    assert addresses.pop("main") == f"127.0.0.2 {PUBLIC_URL}"
    assert sorted(addresses) == ["testbed", "trial"]
    assert all(address.startswith("127.0.0.1 http://127.0.0.1:") for address in addresses.values())


@pytest.mark.parametrize("location", cases(["outside", "inside"], usually=["outside"]))
def test_a_patch_file_is_in_snapshots_and_trials_and_is_repaired(dshd, location):
    directory = (dshd.root if location == "outside" else dshd.home) / "my patches"
    patch, working_text = directory / "extra.yml", plugin_row("extra")
    write(patch, working_text, 0o640)
    write(directory / "plugins/extra.mjs", plugins.doing("console.log('extra is loaded')"))
    dshd.start({"dsh_args": json.dumps(["--patch", str(patch)])})
    assert "extra is loaded" in dshd.read("double/main.log")
    assert dshd.json("check")["ok"]
    assert "extra is loaded" in dshd.read("double/standby/trial.log")
    dshd.ctl("testbed", "up")
    assert "extra is loaded" in dshd.read("double/testbed/double/main.log")
    assert dshd.json("testbed", "diff")["changes"] == []

    write(patch, f"{working_text}- id: session-controller\n  disabled: true\n")
    assert "+- id: session-controller" in dshd.ctl("diff")
    assert "extra.yml:4: row session-controller is disabled" in dshd.ctl("check", expect=1)
    dshd.ctl("rollback")
    assert (patch.read_text(), patch.stat().st_mode & 0o777) == (working_text, 0o640)

    with dshd.crashing():
        write(patch, f"{working_text}- id: [unclosed\n")
    assert len(dshd.await_incident()["repairs"]) == 1
    assert patch.read_text() == working_text
    assert not (dshd.home / ".external").exists()
    assert "outside the home" in dshd.ctl("evolve", dshd.change_set({f".external{patch}": "[]\n"}), expect=1)


def test_an_option_that_dsh_rejects_is_named_and_no_file_changes(dshd):
    dshd.start().stop_dshd()
    dshd.add_plugin("edit-since-last-known-good")
    files, dshd.run_arguments = dshd.config(), ["--", "--hots", "127.0.0.2"]

    status = dshd.launch().await_status(lambda status: "changes nothing" in (status["advice"] or ""))

    assert "dsh cannot start with the options --hots 127.0.0.2: error: unknown option" in status["advice"]
    assert dshd.config() == files
