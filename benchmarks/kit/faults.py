"""Edits that keep dsh from booting. Each shows at once, so no trial has to wait for it."""

import random

from rig import plugins
from rig.deployment import PATCH, plugin_row

SUSPECTS = 16


def syntax_slip(site):
    """A row after the `[]` of a new patch file. Each fault returns the good plugins that a repair must keep."""
    site.write("profiles/web/plugins/good.mjs", _signing_in("good"))
    site.write(PATCH, "[]\n" + plugin_row("good"))
    return ["good"]


def named_plugin(site):
    """dsh survives a throw in `apply`, but not one in a callback. The stack trace names the file."""
    site.add_plugin("good", _signing_in("good"))
    site.add_plugin("culprit", plugins.doing("process.nextTick(() => { throw new Error('broken on purpose') })"))
    return ["good"]


def silent_culprit(site):
    """All of the plugins are new since last known good."""
    names = [f"plugin-{number:02}" for number in range(SUSPECTS)]
    culprit = random.choice(names)
    for name in names:
        site.add_plugin(name, plugins.EXITS_SILENTLY if name == culprit else _signing_in(name))
    return [name for name in names if name != culprit]


def loaded_by(site, pid):
    return {path.stem for path in site.workspace.glob(f"*.{pid}")}


def _signing_in(name):
    return plugins.doing(f"fs.writeFileSync(`{name}.${{process.pid}}`, '')")
