"""Prints the result of each feature's test as a table, for `make test-compat`."""

import os
from pathlib import Path

import pytest
from rig import programs
from rig.deployment import get_version

_NODE_ID_PREFIX = "tests/compat/test_features.py::test_"


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)


def pytest_terminal_summary(terminalreporter):
    results = {}
    for outcome in ("passed", "skipped", "failed", "error"):
        for report in terminalreporter.stats.get(outcome, ()):
            if report.nodeid.startswith(_NODE_ID_PREFIX):
                feature = report.nodeid.removeprefix(_NODE_ID_PREFIX).partition("@")[0].replace("_", " ")
                result = report.longrepr[2].removeprefix("Skipped: ") if outcome == "skipped" else outcome
                results[report.location[1], feature] = result
    if results and os.environ.get("DSHD_TEST_DSH"):
        terminalreporter.write_line(f"\n| Feature | dsh {get_version(programs.DEFAULT_DSH)} |\n|---|---|")
        for (_, feature), result in sorted(results.items()):
            terminalreporter.write_line(f"| {feature} | {result} |")
