"""The environment and working directory of a dsh that was started by hand, kept for its restarts."""

import logging
import re
from pathlib import Path

import psutil

from ..base.durable import Record
from ..harness import census, envfile, lint
from ..harness.home import ENV
from .life import Life
from .sd_notify import MANAGER_VARIABLES
from .site import Site

log = logging.getLogger("dshd")

FILE = "adopted-context.json"
TOPIC = "adopted environment"

# These describe the shell, launcher or dsh that started the process, not the user's configuration.
_TRANSIENT_VARIABLE = re.compile(
    r"_|(OLD)?PWD|SHLVL|INIT_CWD|npm_.*|DSHD_.*|DSH_(HOME|PROFILE|PROFILE_DIR|SESSION_ID|WEB_URL)"
)


class AdoptedContext(Record):
    working_directory: str | None = None
    variable_names: list[str] = []
    """The values may be secrets, so they are never stored: a new dshd reads them from the running dsh."""


def restore_working_directory(site: Site) -> None:
    """Make the recorded directory main's, unless `workdir` is set or the agent could rewrite the home or dshd there."""
    recorded = (site.load(AdoptedContext, FILE) or AdoptedContext()).working_directory
    if site.settings.workdir or recorded is None:
        return
    directory = Path(recorded)
    if directory.is_dir() and site.is_safe_workspace(directory):
        site.workdir = directory


def inherit_context(site: Site, life: Life) -> None:
    """Take over the variables of `life` that came from a start by hand, and name any that are gone.

    Call it on the event loop, which iterates over `site.environment`.
    """
    stored = context = site.load(AdoptedContext, FILE) or AdoptedContext()
    try:
        environment = {} if life.was_spawned else census.read_environment(life.instance.process)
        if not life.is_ours:
            names = [name for name, value in environment.items() if _is_inherited(site, name, value)]
            names += [name for name in stored.variable_names if name in environment]
            context = AdoptedContext(working_directory=life.instance.process.cwd(), variable_names=sorted(set(names)))
    except (psutil.Error, OSError) as error:
        log.warning("cannot read the environment of dsh (pid %d): %s", life.instance.pid, error)
        return
    site.environment.update({name: environment[name] for name in context.variable_names if name in environment})
    if context.variable_names:
        config = lint.read_config(site.home)
        site.learn_secrets(config)
        _report_lost_variables(site, context.variable_names, config[ENV].text if ENV in config else "")
        kept_names = [name for name in context.variable_names if name in site.environment]
        context = context.model_copy(update={"variable_names": kept_names})
    if context != stored:
        site.try_to_save(context, FILE)
        restore_working_directory(site)


def _is_inherited(site: Site, name: str, value: str) -> bool:
    is_transient = name in MANAGER_VARIABLES or _TRANSIENT_VARIABLE.fullmatch(name)
    return not is_transient and site.environment.get(name) != value


def _report_lost_variables(site: Site, names: list[str], env_file_text: str) -> None:
    for_env_file, launch_only = envfile.lacking((name for name in names if name not in site.environment), env_file_text)
    if for_env_file or launch_only:
        site.troubles[TOPIC] = (
            f"main no longer has {', '.join([*for_env_file, *launch_only])} from its start by hand, because dshd "
            f"stores no values. Put keys and proxies in {site.home.path / ENV}, and the rest in dshd's environment"
        )
