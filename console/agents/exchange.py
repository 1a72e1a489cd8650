"""The `agent` part of a node's report, and the config that answers it."""

import time
from functools import partial
from typing import Annotated, Any

import msgspec
from django.db.models import F
from django.db.models.functions import Greatest

from console.agents.activity import ActivityPart, record_activity
from console.agents.desired import refresh_configs
from console.agents.inputs import digest_of
from console.agents.models import NodeConfig
from console.agents.signing import SignedConfig, sign, signing_key
from console.prepared import read, update
from console.rollouts.watch import halt_failing_rollouts
from console.topology.store import TopologyPart, record_topology

__all__ = ["answer_report", "check_agent_part"]

_UNREAD = ("controls", "facts", "errors", "applied_policies")
# PostgreSQL stores neither NUL nor half a surrogate pair.
_STORABLE = r"\A[^\x00\ud800-\udfff]*\Z"
_Word = Annotated[str, msgspec.Meta(max_length=64, pattern=_STORABLE)]
_Sentence = Annotated[str, msgspec.Meta(max_length=500, pattern=_STORABLE)]
_Counter = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class _ConfigId(msgspec.Struct):
    epoch: _Counter
    revision: _Counter
    digest: _Word = ""


class _ControlState(msgspec.Struct):
    pod: _Word
    control: _Word
    file: _Word | None = None
    wanted: _Sentence | None = None
    actual: _Sentence | None = None
    reason: _Sentence | None = None


class _Listener(msgspec.Struct):
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    host: _Word = ""


class _AgentPart(msgspec.Struct):
    """Unknown fields pass, so that agents can be upgraded before the console."""

    listen: _Listener | None = None
    received: _ConfigId | None = None
    applied: _ConfigId | None = None
    errors: Annotated[list[_Sentence], msgspec.Meta(max_length=50)] = []
    controls: Annotated[list[_ControlState], msgspec.Meta(max_length=10_000)] = []
    facts: Annotated[dict[_Word, _Sentence], msgspec.Meta(max_length=50)] = {}
    topology: TopologyPart | None = None
    activity: ActivityPart | None = None


def check_agent_part(part: object) -> object:
    """Raise ValueError, naming the field, unless `part` is None or well formed.

    `answer_report` takes the result in its place, and then need not check it again.
    """
    return None if part is None else _parse(part)


def answer_report(
    node_name: str,
    agent_part: object,
    remote_address: str | None,
    is_node_token: bool,
    inputs: str = "",
) -> dict[str, Any]:
    """Record what the agent said, and return the node's signing key and newest config."""
    if agent_part is None and not is_node_token:
        return {}  # An administrator is loading history.
    config = _planned(node_name, inputs)
    signed = sign(config)
    if agent_part is not None:
        part = _parse(agent_part)
        # A revision planned before the port was recorded is pushed by nobody.
        is_outdated = _record(config, signed, part, remote_address or "")
        if (part.errors and halt_failing_rollouts(node_name)) or is_outdated:
            signed = sign(_planned(node_name))
    return {
        # Agents date their samples by this clock, whatever their own says.
        "time": time.time(),
        "signingKey": signing_key(node_name),
        "config": {"body": signed.body, "signature": signed.signature},
    }


def _planned(node_name: str, inputs: str = "") -> NodeConfig:
    """`inputs` is the node's `input_digest`, if the caller has it."""
    stored = partial(read, NodeConfig, "node_name = %s", node_name, without=_UNREAD)
    if inputs and (found := stored()) and found[0].planned_from == inputs:
        return found[0]
    refresh_configs([node_name])
    return stored()[0]


def _parse(part: object) -> _AgentPart:
    if isinstance(part, _AgentPart):
        return part
    try:
        return msgspec.convert(part, _AgentPart)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$", "`agent")) from None


def _record(
    config: NodeConfig, signed: SignedConfig, part: _AgentPart, remote_address: str
) -> bool:
    """Return whether the node has a newer config by now."""
    received, applied = part.received, part.applied
    fields: dict[str, Any] = {
        "reported_at": time.time(),
        "report_address": remote_address[:64],
        "listen_host": part.listen.host if part.listen else "",
        "listen_port": part.listen.port if part.listen else None,
        "applied_revision": applied.revision if applied and applied.epoch == config.epoch else None,
        "delivered_revision": (
            received.revision if received and received.epoch == config.epoch else 0
        ),
        "errors": part.errors,
    }
    digest = digest_of(part.controls, part.activity == ActivityPart())
    if is_news := digest != config.controls_digest:
        fields |= {"controls": part.controls, "controls_digest": digest}
    if (digest := digest_of(part.facts, part.topology)) != config.hardware_digest:
        record_topology(config.pk, part.topology, part.facts)
        fields |= {"facts": part.facts, "hardware_digest": digest}
    if fields["applied_revision"] is None:
        fields["applied_policies"] = []
    elif fields["applied_revision"] == config.revision:
        fields["applied_policies"] = config.policies
    if received and _is_from_lost_history(received, config, signed):
        NodeConfig.objects.filter(pk=config.pk).update(
            epoch=Greatest(F("epoch"), received.epoch) + 1,
            revision=Greatest(F("revision"), received.revision) + 1,
        )
        fields |= {"applied_revision": None, "delivered_revision": 0}
    # Most agents have no activity to tell of, and a silent end to a spell changes the digest.
    if is_news or part.activity != ActivityPart():
        record_activity(config.node_name, part.activity, time.time())
    newest = update(NodeConfig, fields, "node_name = %s", config.pk, returning="epoch, revision")
    return newest != [(config.epoch, config.revision)]


def _is_from_lost_history(received: _ConfigId, config: NodeConfig, signed: SignedConfig) -> bool:
    """After a database restore the agent holds a config that these rows never issued.

    It would refuse ours as replays, so a new epoch has to begin.
    """
    theirs, ours = (received.epoch, received.revision), (config.epoch, config.revision)
    return theirs > ours or (theirs == ours and received.digest != signed.digest)
