"""A good change and a syntax error through an evolve, by each interface, beside a bare dsh."""

from functools import partial

from kit.bare import BareDsh
from kit.evolving import PLUGIN, evolve, good_change_rows
from kit.interfaces import INTERFACES, by_ctl
from kit.sites import new_site, start_dshd
from kit.table import compare
from kit.timing import interleave, named
from rig.deployment import PATCH

NEEDS = ()
SLIPS = {
    "A YAML syntax error": {PATCH: "- id: session-title\n  config: {fallbackMaxWords: 6\n"},
    "A syntax error in a plugin's code": {PLUGIN: "export function apply( {\n"},
}


def refusal(site, files, interface):
    return interface(site, "evolve", change_dir=site.change_set(files), succeeds=False)


def measure(folder, rounds):
    with new_site(folder / "bare") as unsupervised, new_site(folder / "dshd") as site:
        bare = BareDsh(unsupervised)
        site.add_plugin("greeter")
        start_dshd(site)
        evolve(site, by_ctl)  # each accepted trial is cached as the next one's control
        contenders = {"boot": bare.boot, "stop and start": bare.stop_and_start}
        contenders |= named("good", partial(evolve, site), INTERFACES)
        for slip, files in SLIPS.items():
            contenders |= named(slip, partial(refusal, site, files), INTERFACES)
        taken = interleave(rounds, **contenders)
    yield from good_change_rows(taken)
    for slip in SLIPS:
        for name in INTERFACES:
            yield compare(f"{slip} refused: {name}", taken[f"{slip}: {name}"], "bare boot", taken["boot"], under=0.5)
