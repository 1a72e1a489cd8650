"""The right to schedule, and the cluster that it applies to."""

from typing import Protocol

from django.conf import settings

from console.kube.api import KubeApi
from console.kube.credentials import Credentials
from console.kube.lease import Lease
from console.kube.transport import Transport
from console.runtime.cluster_api import ClusterApi
from console.runtime.identity import installation_id


class Election(Protocol):
    @property
    def term(self) -> int | None:
        """Changes whenever someone else may have led in between; None while someone else does."""

    def is_held(self) -> bool: ...

    def campaign(self) -> None: ...

    def release(self) -> None: ...

    def waiting_for(self) -> str: ...


class Unopposed:
    """A simulated cluster lives inside one process, which therefore leads until it stops."""

    term: int | None = None

    def is_held(self) -> bool:
        return self.term is not None

    def campaign(self) -> None:
        self.term = 1

    def release(self) -> None:
        self.term = None

    def waiting_for(self) -> str:
        return "Starting the simulated cluster."


def connect(identity: str) -> tuple[ClusterApi, Election]:
    """The configured cluster. A real one refuses each write unless the Lease is held just then."""
    if settings.SIMULATED:
        from console.demo.simulation import start_simulated_cluster

        return start_simulated_cluster(), Unopposed()
    transport = Transport(Credentials(settings.KUBECONFIG))
    lease = Lease(transport, identity, installation_id())
    return KubeApi(transport, may_write=lease.is_held), lease
