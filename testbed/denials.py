"""Telling a plugin that fails from one that the confinement of its trial has stopped."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ..base.confinement import Confinement
from ..base.threads import in_thread
from ..harness import lint, output
from ..harness.findings import Finding, fatal
from ..harness.patches import Patch
from . import bisection, suspects
from .hometree import HomeTree
from .suspects import Suspect
from .trial import Trial

SQLITE_DATABASE = "an SQLite database"
"""Stands for the path, which SQLite's errors do not name."""

RunTrial = Callable[[HomeTree], Awaitable[Trial]]


def find_denied_path(finding: Finding, boot_output: str, confinement: Confinement) -> str | None:
    """Return the path of the denied write that can explain `finding`."""
    if finding.fatal:
        context = output.without_warnings(boot_output)
    else:
        context = output.get_row_warning(boot_output, finding.subject)
    path = confinement.find_denied_path(context) or confinement.find_denied_path(finding.detail)
    if path or confinement.backend is None:
        return path
    # A missing directory also gives the second message, and recovery must still repair a fatal one.
    cannot_open = "unable to open database file" in finding.detail and not finding.fatal
    return SQLITE_DATABASE if "attempt to write a readonly database" in finding.detail or cannot_open else None


def separate_denials(trial: Trial, confinement: Confinement) -> Trial:
    """Move the findings that a denied write explains to `untested`. Fatal ones stay, and set `denied_path`."""
    findings: list[Finding] = []
    untested: list[Finding] = []
    fatal_path = None
    for finding in trial.findings:
        path = find_denied_path(finding, trial.output, confinement)
        if path and not finding.fatal:
            denial = _make_finding(finding.subject, path)
            untested.append(replace(denial, detail=f"{denial.detail}. In the trial, {finding.detail}"))
        else:
            findings.append(finding)
            fatal_path = fatal_path or path
    return _add_untested(replace(trial, findings=findings, denied_path=fatal_path), untested)


async def exclude_denied_plugins(tree: HomeTree, trial: Trial, run_trial: RunTrial) -> Trial:
    """Repeat `trial` of `tree` without each plugin whose denied write ended it, so that the rest gets tested."""
    excluded: list[Finding] = []
    while trial.denied_path and (found := await _find_denied_plugin(tree, trial, run_trial)):
        plugin, next_trial = found
        assert plugin.disables
        excluded.append(_make_finding(plugin.disables, trial.denied_path))
        tree, trial = await in_thread(suspects.without, tree, [plugin]), next_trial
    if trial.denied_path:
        note = f" (also, {output.describe_denial(trial.denied_path)})"
        findings = [replace(each, detail=each.detail + note) if each.fatal else each for each in trial.findings]
        trial = replace(trial, findings=findings)
    return _add_untested(trial, excluded)


def find_untested_suspects(
    tree: HomeTree, changes: Sequence[Suspect], untested: Sequence[Finding]
) -> tuple[list[Suspect], list[Suspect]]:
    """Return those of `changes` that concern the `untested` plugins of `tree`, and the suspects that disable these."""
    names = {finding.subject for finding in untested}

    def is_untested(plugin: Suspect) -> bool:
        if plugin.disables and plugin.file == tree.home.manifest:  # a finding names a bundle's row, not the bundle
            file = lint.read_file(tree.home.path / tree.home.patch_of(plugin.disables))  # it may be behind a link
            rows = Patch.unfolded(file.text if file else "").rows.values()
            return any(row.label in names for row in rows) or any(map(plugin.concerns, untested))
        return plugin.disables in names

    plugins = [each for each in suspects.additions(tree) if is_untested(each)]
    subjects = names.union(*(plugin.subjects for plugin in plugins))
    clues = {clue for plugin in plugins for clue in plugin.clues}
    return [change for change in changes if change.subjects & subjects or change.clues & clues], plugins


async def _find_denied_plugin(tree: HomeTree, trial: Trial, run_trial: RunTrial) -> tuple[Suspect, Trial] | None:
    """Return the plugin without which the denial in `trial` is gone, and the trial without it."""
    plugins = [each for each in await in_thread(suspects.additions, tree) if each.disables]
    trials: dict[tuple[str, ...], Trial] = {}

    async def run_without(some: Sequence[Suspect]) -> Trial:
        names = tuple(each.name for each in some)
        if names not in trials:
            trials[names] = await run_trial(await in_thread(suspects.without, tree, some))
        return trials[names]

    async def is_gone_without(some: Sequence[Suspect]) -> bool:
        return (await run_without(some)).denied_path != trial.denied_path

    for plugin in plugins:
        if plugin.is_named(fatal(trial.findings), trial.output) and await is_gone_without([plugin]):
            return plugin, await run_without([plugin])
    # The stack trace of an asynchronous write names no plugin.
    if culprits := await bisection.find_culprits(plugins, is_gone_without, is_gone_without):
        return culprits[-1], await run_without(culprits[-1:])
    return None


def _make_finding(plugin: str, path: str) -> Finding:
    return Finding("denied", plugin, f"plugin {plugin} is untested: {output.describe_denial(path)}")


def _add_untested(trial: Trial, untested: list[Finding]) -> Trial:
    """Add `untested` to `trial`, with the plugins that wait for a service, which an untested one may provide."""
    if not untested:
        return trial
    waiting = [each for each in trial.findings if not each.fatal and output.is_waiting_for_service(each.detail)]
    dependents = [
        Finding("denied", each.subject, f"{each.detail}. It is untested, like a plugin that may provide the service")
        for each in waiting
    ]
    findings = [each for each in trial.findings if each not in waiting]
    return replace(trial, findings=findings, untested=[*untested, *dependents, *trial.untested])
