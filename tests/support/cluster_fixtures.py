"""One real control plane for the whole run."""

import pytest

from tests.support.api_proxy import ApiProxy
from tests.support.control_plane import ControlPlane


@pytest.fixture(scope="session")
def control_plane():
    with ControlPlane() as started:
        yield started


@pytest.fixture
def cluster(control_plane):
    """The control plane, with no nodes or pods."""
    control_plane.wipe()
    return control_plane


@pytest.fixture
def proxy(cluster):
    with ApiProxy(cluster) as started:
        yield started
