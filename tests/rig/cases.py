"""Which cases `make test` runs. The rest boot dsh too often for CI's time, and are left to `make test-all`."""

import pytest


def cases(every, *, usually):
    """`every` is a list of names, or of values by name."""
    values = every if isinstance(every, dict) else {name: name for name in every}
    assert set(usually) <= set(values)
    marks = {name: () if name in usually else pytest.mark.exhaustive for name in values}
    return [pytest.param(value, id=name, marks=marks[name]) for name, value in values.items()]
