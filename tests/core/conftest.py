import pytest
from dshd.harness.home import Home
from dshd.snapshots import Scope, Store
from dshd.testbed.hometree import HomeTree

from .homes import Link, as_file


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """One for all tests: trees are values, so no test can disturb another."""
    store = Store(tmp_path_factory.mktemp("core") / "store")
    yield store
    store.close()


@pytest.fixture
def tree_of(store, tmp_path):
    """Makes a `HomeTree` from paths and their contents. The home's own folder stays empty."""
    home = Home(tmp_path / "home")
    empty = HomeTree(store.empty, store, home, Scope(home.belongings))

    def put(content):
        if isinstance(content, Link):
            return store.put_link(content.target)
        file = as_file(content)
        return store.put_file(file.text.encode(errors="surrogateescape"), file.mode)

    def make(files):
        with store.batch():
            return empty.with_entries({path: put(content) for path, content in files.items()})

    return make
