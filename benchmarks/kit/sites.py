"""Homes to measure on, and dshd on its default settings."""

import shutil
from contextlib import contextmanager
from itertools import product

from dshd.supervisor.settings import Settings
from rig.deployment import Deployment, works
from rig.programs import TOOLS

SOAK, NOTICE = Settings().evolve.soak, Settings().evolve.notice
SHORT_STABLE_AFTER = "2s"
PROFILE = "profiles/web"
MODULES = f"{PROFILE}/node_modules"


class Size:
    times = 1
    """The usual number of files, chats and plans. `--times` sets it."""


@contextmanager
def new_site(folder):
    """A home with its own ports and model. Every process that is started through it ends with it."""
    with Deployment(folder) as site:
        yield site.furnish()


def start_dshd(site, *, until_known_good=False, settings=""):
    """Only last known good is hurried, because by default it takes a minute."""
    # With a settings file in place, the rig does not write the quick settings of the tests.
    site.write("double/dshd.yaml", f"health.stable_after: {SHORT_STABLE_AFTER}\n" * until_known_good + settings)
    site.launch()
    site.await_status(lambda status: works(status) and (status["last_known_good"] or not until_known_good))


def copy_packages(modules):
    """Fill a `node_modules` with about 30,000 real package files, as the dependencies of two plugins."""
    for (plugin, installed), copy in product((("sdk-plugin", "pinned"), ("process-plugin", "pm2")), range(Size.times)):
        source, target = TOOLS / installed / "node_modules", modules / f"{plugin}{copy or ''}" / "node_modules"
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".bin"))
    # Under their own name, dsh's packages would be a second copy of its core, which the gate refuses.
    for scope in sorted(modules.rglob("@deepseek-ai"), reverse=True):
        scope.rename(scope.with_name("@vendored"))


def count_files(folder):
    return sum(path.is_file() for path in folder.rglob("*"))


def warm(folder):
    for path in folder.rglob("*"):
        if path.is_file():
            path.read_bytes()
