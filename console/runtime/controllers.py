"""Periodic work that needs the core's picture of the cluster and the right to write to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from console.runtime.cluster_api import ClusterApi
from console.runtime.mailbox import CoreCall

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Controller(Generic[T]):
    """Runs only in the leader, and only while its picture is current."""

    # An activity, such as "descheduling": a failure is shown as "Descheduling failed: ...".
    name: str
    every_seconds: float
    # On the core's thread, where no pod is scheduled meanwhile: take a copy, and do no I/O.
    observe: CoreCall[T]
    # On the controller's own thread, with what `observe` returned. It may use the database.
    act: Callable[[T, ClusterApi], None]


_registered: dict[str, Controller[Any]] = {}


def register_controller(controller: Controller[Any]) -> None:
    """Call this from an app's `tasks` module, which workers import before the scheduler starts."""
    _registered[controller.name] = controller


def registered_controllers() -> list[Controller[Any]]:
    return list(_registered.values())
