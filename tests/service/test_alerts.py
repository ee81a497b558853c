"""The files for Prometheus and Grafana. `live/test_monitoring.py` holds them against what a real dshd serves."""

import json
import re
import subprocess
from itertools import product
from typing import get_args

import pytest
from dshd.supervisor.lifesupport import Reason
from rig import programs
from ruamel.yaml import YAML

SHIPPED = programs.CHECKOUT / "packaging"


def load(name):
    return YAML(typ="safe").load(SHIPPED / name)


RULES = {rule["alert"]: rule for group in load("alerts.yml")["groups"] for rule in group["rules"]}


@pytest.mark.parametrize("words", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool_passes(words):
    command = [programs.system_program("promtool"), *words.split()]
    done = subprocess.run(command, cwd=SHIPPED, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_rule_has_a_case_that_fires_and_one_that_does_not():
    cases = [case for test in load("alerts.test.yml")["tests"] for case in test.get("alert_rule_test", ())]
    assert {(case["alertname"], "exp_alerts" in case) for case in cases} == set(product(RULES, (True, False)))


def test_every_rule_is_documented_and_names_commands_that_exist():
    operations = json.loads((programs.CHECKOUT / "supervisor/operations.json").read_text())
    page = (programs.CHECKOUT / "docs/monitoring.md").read_text()
    for name, rule in RULES.items():
        commands = re.findall(r"`dshd ctl (.+?)(?: ID)?`", rule["annotations"]["description"])
        assert commands and set(commands) <= operations.keys(), name
        assert "$labels.instance" in rule["annotations"]["summary"]
        assert f"| `{name}` | {rule['labels']['severity']} | {rule.get('for', '')} |" in page


def test_every_unplanned_restart_counts_towards_a_crash_loop():
    assert f'reason=~"{"|".join(get_args(Reason))}"' in RULES["DshdCrashLoop"]["expr"]


def test_the_panels_follow_both_variables_and_do_not_overlap():
    board, cells = json.loads((SHIPPED / "dashboard.json").read_text()), []
    assert [variable["name"] for variable in board["templating"]["list"]] == ["datasource", "instance"]
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    for panel in board["panels"]:
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            assert not re.search(r'\b(dshd_\w+|up)\b(?!{instance="\$instance")', target["expr"])
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        assert x + width <= 24
        cells += product(range(x, x + width), range(y, y + height))
    assert len(cells) == len(set(cells))
