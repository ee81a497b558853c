import pytest
from dshd.supervisor import reference


@pytest.mark.parametrize("path", reference.files())
def test_a_generated_file_is_fresh(path, pytestconfig):
    assert (pytestconfig.rootpath / path).read_text() == reference.files()[path], "run `make generate`"
