"""Prometheus, the probes' endpoints, and systemd's notify protocol."""

import json
import os
import re
import signal
import socket
import subprocess

import httpx
import psutil
from rig import programs
from rig.deployment import write
from rig.waiting import is_free, until


def test_a_real_prometheus_scrapes_dshd_and_has_data_for_every_alert_and_dashboard_query(dshd):
    promtool, prometheus = map(programs.system_program, ("promtool", "prometheus"))
    shipped, instance = programs.CHECKOUT / "packaging", f"127.0.0.1:{dshd.port + 3}"
    scrape, rules, cases, dashboard = (
        (shipped / name).read_text() for name in ("prometheus.yml", "alerts.yml", "alerts.test.yml", "dashboard.json")
    )
    write(dshd.workspace / "prometheus.yml", scrape.replace("127.0.0.1:3083", instance).replace(": 15s", ": 500ms"))
    write(dshd.workspace / "alerts.yml", rules)
    dshd.spawn(
        prometheus,
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{dshd.spare_port}",
        stderr=subprocess.DEVNULL,
    )
    dshd.start()

    def api(path, **params):
        return httpx.get(f"http://127.0.0.1:{dshd.spare_port}/{path}", params=params, trust_env=False)

    def query(expression):
        for name, value in {"$instance": instance, "$__rate_interval": "1m", "$__range": "6h"}.items():
            expression = expression.replace(name, value)
        reply = api("api/v1/query", query=expression)
        assert reply.is_success, f"{expression}: {reply.text}"
        return [float(each["value"][1]) for each in reply.json()["data"]["result"] if each["value"][1] != "NaN"]

    checked = dshd.run(promtool, "check", "metrics", input=dshd.page("/metrics").text)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    until(lambda: not is_free(dshd.spare_port) and api("-/ready").is_success)
    until(lambda: query("count_over_time(dshd_last_known_good_timestamp_seconds[1m]) > 2"), every=0.5)
    assert query('dshd_instance_state{role="main",state="healthy"}') == [1]
    assert query('dshd_instance_state{role="trial",state="stopped"}') == [1]
    assert query("dshd_dsh_resident_memory_bytes")[0] > 50e6
    for name in ("dsh_cpu_seconds_total", "probe_duration_seconds_count", "snapshots", "snapshot_age_seconds"):
        assert query(f"dshd_{name}")[0] > 0
    assert query("dshd_snapshot_store_bytes")[0] > 0

    board = json.loads(dashboard)
    drawn = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    assert [expression for expression in drawn if not query(expression)] == []
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", board["templating"]["list"][1]["query"]).groups()
    assert api(f"api/v1/label/{label}/values", **{"match[]": selector}).json()["data"] == [instance]

    # A misspelt name or label value is no error to Prometheus: the alert just never fires.
    for name, labels in set(re.findall(r"\b(dshd_\w+|up(?={))(?:{(.*?)})?", "\n".join([rules, cases, *drawn]))):
        assert query(name), name
        for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', labels):
            for value in values.split("|") if label != "instance" else ():
                assert query(f'{name}{{{label}="{value}"}}'), (name, label, value)

    def alerts():
        return [rule for group in api("api/v1/rules").json()["data"]["groups"] for rule in group["rules"]]

    until(lambda: {rule["health"] for rule in alerts()} == {"ok"})
    assert len(alerts()) == rules.count("- alert:")
    dshd.ctl("stop")
    until(lambda: query('dshd_instance_state{role="main",state="stopped"} == 1'))
    assert [rule["name"] for rule in alerts() if query(rule["query"])] == []


def test_only_the_three_probes_are_open_and_the_page_checks_host_and_origin(dshd):
    link = dshd.start().json("url")["page"]
    cookies = httpx.get(link, trust_env=False).cookies

    assert [dshd.page(path).status_code for path in ("/healthz", "/readyz", "/", "/?token=no")] == [200, 200, 401, 401]
    assert "frame-ancestors 'none'" in dshd.page("/", cookies=cookies).headers["content-security-policy"]
    assert dshd.page("/ui/page.js").status_code == 401
    assert [dshd.page(f"/ui/{name}", cookies=cookies).status_code for name in ("page.js", "__init__.py")] == [200, 404]
    assert dshd.page("/", cookies=cookies, headers={"Origin": "http://site.invalid"}).status_code == 403

    own, snapshots = f"http://127.0.0.1:{dshd.port + 3}", dshd.json("snapshots")

    def press(operation, token=None, **headers):
        headers["Authorization"] = f"Bearer {token or httpx.URL(link).params['token']}"
        return httpx.post(
            f"{own}/press", json={"operation": operation}, cookies=cookies, headers=headers, trust_env=False
        )

    (cookie_value,) = cookies.values()  # which a browser also sends to any other server on this host
    assert dshd.page(f"/?token={cookie_value}").status_code == 401
    for operation in ("overview", "snapshot"):
        assert press(operation, token=cookie_value, Origin=own).status_code == 401
        assert press(operation).status_code == 403
        assert press(operation, Origin=f"http://127.0.0.1:{dshd.port}").status_code == 403
        assert press(operation, Origin="http://site.invalid", Host="site.invalid").status_code == 400
    assert dshd.json("snapshots") == snapshots
    assert press("overview", Origin=own).json()["result"]["status"]["main"]["state"] == "healthy"
    assert [press(name, Origin=own).json()["code"] for name in ("url", "twin exec")] == ["usage"] * 2
    assert press("x" * (2 << 20), Origin=own).status_code == 413
    assert dshd.page("/metrics", headers={"Host": "site.invalid"}).status_code == 400
    dshd.ctl("stop")
    assert [dshd.page(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]


def test_a_taken_metrics_port_does_not_keep_dsh_down(dshd):
    with socket.create_server(("127.0.0.1", dshd.port + 3)):
        assert f"port {dshd.port + 3} is held by" in dshd.start().ctl("status")
    dshd.await_status(lambda status: not status["notes"])
    assert dshd.page("/healthz").status_code == 200


def test_systemd_hears_ready_watchdog_reloading_and_stopping(dshd):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address := str(dshd.root / "notify"))
        manager.settimeout(60)
        dshd.environment |= {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "2000000"}

        def hears(line):
            return until(lambda: line in manager.recv(4096).decode().splitlines(), every=0)

        dshd.launch()
        assert hears("READY=1") and hears("STATUS=main is healthy")
        pid = dshd.pid
        assert not {"NOTIFY_SOCKET", "WATCHDOG_USEC"} & psutil.Process(pid).environ().keys()
        os.kill(pid, signal.SIGKILL)
        assert hears("STATUS=main is starting") and hears("WATCHDOG=1")
        dshd.daemon.send_signal(signal.SIGHUP)
        assert hears("RELOADING=1") and hears("READY=1")
        dshd.daemon.terminate()
        assert hears("STOPPING=1")


def test_logs_follows_both_logs(dshd):
    dshd.start()
    following = dshd.spawn(dshd.program, "ctl", "logs", "-f", stdout=subprocess.PIPE, text=True)
    assert following.stdout.readline().startswith("dsh  | ")

    dshd.crash()

    assert next(line for line in following.stdout if "was killed" in line).startswith("dshd | ")
