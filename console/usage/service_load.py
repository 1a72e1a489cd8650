"""A node's load less its batch pods, which is what other pods are judged on.

Only samples taken beside a batch pod get a second series. So in any one bucket or tail that
series is either complete, or absent and then equal to the node's own.
"""

from collections.abc import Collection, Mapping
from typing import TypeVar

import numpy as np

from console.usage.report import RESOURCES, Floats, Report

SERVICE_STREAMS = {resource: f"{resource} of services" for resource in RESOURCES}
_Series = TypeVar("_Series")


def completed(parts: list[Mapping[str, _Series]]) -> list[Mapping[str, _Series]]:
    """Prepare parts for joining: if one has a service series, all get one."""
    for whole, service in SERVICE_STREAMS.items():
        if any(service in part for part in parts):
            parts = [{service: part[whole], **part} if whole in part else part for part in parts]
    return parts


def service_values(report: Report, batch_uids: Collection[str]) -> dict[str, Floats]:
    """By resource, each of the node's samples less its batch pods' at that time."""
    batch = np.nansum(report.pod_values[[uid in batch_uids for uid in report.pod_uids]], axis=0)
    return {
        resource: np.maximum(report.streams[resource] - used, 0)
        for resource, used in zip(RESOURCES, batch, strict=True)
    }
