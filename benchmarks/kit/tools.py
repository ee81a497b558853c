"""Where the peers' programs are."""

import shutil

from rig.programs import TOOLS

_FROM_MAKE = {
    "pm2": TOOLS / "pm2/node_modules/.bin/pm2",
    "supervisord": TOOLS / "supervisord/bin/supervisord",
    "httpok": TOOLS / "supervisord/bin/httpok",
    "supervisorctl": TOOLS / "supervisord/bin/supervisorctl",
}
_DEBIAN_PACKAGES = {
    "runsv": "runit",
    "monit": "monit",
    "restic": "restic",
    "borg": "borgbackup",
    "git": "git",
    "chromium": "chromium",
}


def find(program):
    return shutil.which(_FROM_MAKE.get(program, program))


def missing(programs):
    return [f"{program} is not installed: {_remedy(program)}" for program in sorted(set(programs)) if not find(program)]


def _remedy(program):
    return "`make bench` installs it" if program in _FROM_MAKE else f"apt-get install {_DEBIAN_PACKAGES[program]}"
