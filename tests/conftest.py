"""Adds dshd's log to the report of a failed test."""

import pytest
from rig.deployment import Deployment


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    for dshd in {each for each in item.funcargs.values() if isinstance(each, Deployment) and report.failed}:
        if (dshd.root / "dshd.out").exists():
            report.sections.append(("dshd's log", dshd.log[-8000:]))
    return report
