"""Tells cheaply whether anything has changed that a node's config or its pods' classes follow."""

import hashlib
import time
import zlib
from collections.abc import Collection

import msgspec

from console.prepared import run, table_of

# Planning afresh now and then lets a new release's rules reach nodes on which nothing changes.
_TRUSTED_SECONDS = 1800
_SQL = """SELECT asked.value,
    (SELECT MAX(stamp || mode) FROM policies_policystate),
    (SELECT CAST(labels AS TEXT) || memory_allocatable_bytes FROM nodes_node
        WHERE name = asked.value),
    (SELECT COUNT(*) || ' ' || SUM(updated_at) FROM decisions_pod
        WHERE node_name = asked.value AND ended_at IS NULL),
    (SELECT checksum FROM topology_nodetopology WHERE node_id = asked.value),
    (SELECT COUNT(*) FROM pauses_pause
        WHERE node_name IN ('', asked.value) AND (expires_at IS NULL OR expires_at > %s)),
    (SELECT SUM(rollout_id) FROM rollouts_chosennode WHERE node_name = asked.value)
FROM {} AS asked"""


def digest_of(*parts: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:32]


def input_digest(node_name: str) -> str:
    return input_digests([node_name])[node_name]


def input_digests(node_names: Collection[str]) -> dict[str, str]:
    """Take these before reading the inputs, so that a change in between is seen next time."""
    now, (names, parameter) = time.time(), table_of(node_names)
    return {
        name: digest_of(inputs, (int(now) + zlib.crc32(name.encode())) // _TRUSTED_SECONDS)
        for name, *inputs in run(_SQL.format(names), [now, parameter])
    }
