import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from dshd.snapshots import Store
from hypothesis import given, settings
from hypothesis import strategies as st

from .folders import EVERYTHING, File, Folder, Link, build, read, tree_of

# Few names, so that two trees often have different kinds of thing at one path.
NAMES = ["a", "a.b", "a b", "-", "配置", "new\nline", "*[x]\\", "n" * 200]
if sys.platform == "linux":
    NAMES.append(os.fsdecode(b"\xff\xfe"))

names = st.sampled_from(NAMES)
files = st.builds(File, st.binary(max_size=40), st.sampled_from([0o644, 0o600, 0o444, 0o755, 0o4755]))
links = st.builds(Link, names | st.sampled_from([".", "..", "../a", "/nowhere"]))
folders = st.builds(Folder, st.sampled_from([0o755, 0o700, 0o555, 0o1777]))


@st.composite
def layouts(draw, depth=3):
    layout = {}
    for name in draw(st.lists(names, unique=True, max_size=4)):
        layout[name] = draw(folders | files | links)
        if isinstance(layout[name], Folder) and depth > 1:
            layout |= {f"{name}/{path}": item for path, item in draw(layouts(depth - 1)).items()}
    return layout


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(layouts(), layouts())
def test_any_tree_turns_into_any_other(old, new):
    with tempfile.TemporaryDirectory() as scratch, closing(Store(Path(scratch, "store"))) as store:
        home, other, copy = Path(scratch, "home"), Path(scratch, "other"), Path(scratch, "copy")
        before = store.capture(build(home, old), EVERYTHING).tree
        after = store.capture(build(other, new), EVERYTHING).tree
        changes = store.diff(before, after)

        assert [change.path for change in changes] == sorted({path for path, _ in old.items() ^ new.items()})
        assert store.edit(before, {change.path: change.after for change in changes}) == after
        assert tree_of(store, new) == after
        assert store.links(after) == {path: item.target for path, item in new.items() if isinstance(item, Link)}

        for start, end, layout in [(before, after, new), (after, before, old)]:
            store.mirror(end, copy, EVERYTHING)
            store.write(home, start, end)
            assert read(copy) == read(home) == layout
            assert store.capture(home, EVERYTHING).tree == end
