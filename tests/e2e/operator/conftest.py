import pytest

from tests.support.demo import filled_demo


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with filled_demo(tmp_path_factory.mktemp("demo")) as installation:
        yield installation
