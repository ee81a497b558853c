"""What the processes of trials and of the twin may write, and the twin's environment."""

from dataclasses import replace
from pathlib import Path

from ..base.confinement import Confinement, find_backend
from ..harness import caches, lint, twin_secrets
from .site import Site

UNCONFINED_NOTE = (
    "trials and the twin can write wherever you can, because this system offers no confinement. "
    "On Linux, install bubblewrap, or use a kernel from 5.19 on with Landlock enabled"
)


def make_base_confinement(site: Site) -> Confinement:
    """Return a confinement that allows only `isolation.writable_paths`."""
    paths = tuple(Path(path).expanduser() for path in site.settings.isolation.writable_paths)
    return Confinement(find_backend(), paths)


def make_confinement_and_environment(site: Site) -> tuple[Confinement, dict[str, str]]:
    """Return the confinement and the environment of a process that runs on `site`. The first call blocks."""
    if site.side == "main":
        return Confinement(), site.environment
    # Inside the workspace, so that commands can also write it under dsh's own sandbox.
    confinement = replace(make_base_confinement(site), temporary_directory=site.desk / ".tmp")
    confinement = confinement.with_directories(site.home.path, site.desk)
    confinement, environment = caches.allow_package_managers(confinement, site.environment, site.main_state)
    passed_names = twin_secrets.find_passed_names(
        site.home, lambda path: lint.read_file(site.home.get_location(path)), site.settings.twin.pass_secrets
    )
    return confinement, twin_secrets.mask_environment(environment, passed_names)
