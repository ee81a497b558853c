"""Samples as rows of a Markdown table."""

from statistics import median

HEADER = "| Measure | dshd | Compared with | Its figure | Ratio | Target | Result |\n" + "|---" * 7 + "|"

_SCALES = {"ms": 1000, "s": 1, "MiB": 2**-20, "%": 100, "": 1}


def row(*cells):
    return f"| {' | '.join(cells)} |"


def compare(measure, ours, peer, theirs, *, at_most=None, under=None, unit="s"):
    """The ratio is that of the medians. A row with no bound is there to explain another."""
    ratio = median(ours) / median(theirs) if median(theirs) else None
    target = result = "-"
    if bound := at_most or under:
        target = f"{'at most' if at_most else 'under'} {bound:g}x"
        result = "met" if (ratio <= bound if at_most else ratio < bound) else "missed"
        if min(ours) / max(theirs) < bound < max(ours) / min(theirs):
            result += ", within the spread"
    shown = "-" if ratio is None else f"{_number(ratio)}x"
    return row(measure, spread(ours, unit), peer, spread(theirs, unit), shown, target, result)


def spread(samples, unit):
    middle, least, most = (_number(pick(samples) * _SCALES[unit]) for pick in (median, min, max))
    return f"{middle} {unit} [{least}-{most}] n={len(samples)}"


def _number(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
