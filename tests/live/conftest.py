"""These tests drive the installed `dshd` against a real dsh."""

from pathlib import Path

import pytest
from rig import programs
from rig.cases import cases
from rig.deployment import Deployment


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def empty(tmp_path):
    """No home yet."""
    with Deployment(tmp_path) as deployment:
        yield deployment


@pytest.fixture
def dshd(empty):
    """A home for the bundled dsh. dshd is not started."""
    return empty.furnish()


def on_builds(*usually):
    @pytest.fixture(params=cases({"wheel": programs.DEFAULT_DSH, "npm": programs.NPM_PINNED}, usually=usually))
    def on_build(request, tmp_path):
        with Deployment(tmp_path, request.param) as deployment:
            yield deployment.furnish()

    return on_build


each_build = on_builds("wheel", "npm")
any_build = on_builds("npm")  # most other tests run on the wheel
