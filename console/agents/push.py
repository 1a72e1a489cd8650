"""Sends configs to agents. A push only saves time: each report's reply carries the config too."""

import http.client
import ipaddress
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from django.db import transaction
from django.db.models import BooleanField, QuerySet
from django.db.models.expressions import RawSQL

from console.agents.models import BULKY, NodeConfig
from console.agents.signing import SignedConfig, sign
from console.nodes.models import Node
from console.prepared import one_of, read
from console.row_writes import update_rows

PUSHES_AT_ONCE = 32
_TIMEOUT_SECONDS = 2
_MAX_ADDRESSES = 3
_AWAITING = (
    "listen_port IS NOT NULL AND delivered_revision < revision AND pushed_revision < revision"
)


def awaiting_push() -> QuerySet[NodeConfig]:
    return NodeConfig.objects.filter(RawSQL(_AWAITING, [], BooleanField()))


def push_configs(node_names: Sequence[str]) -> None:
    condition, parameter = one_of("node_name", node_names)
    configs = read(NodeConfig, f"{condition} AND {_AWAITING}", parameter, without=BULKY)
    if not configs:
        return
    own = dict(Node.objects.filter(name__in=node_names).values_list("name", "addresses"))
    with ThreadPoolExecutor(PUSHES_AT_ONCE) as pool:
        errors = pool.map(lambda config: _push(config, own.get(config.node_name, [])), configs)
        outcomes = {c.pk: (c.revision, error) for c, error in zip(configs, errors, strict=True)}
    _record(outcomes)


@transaction.atomic
def _record(outcomes: dict[str, tuple[int, str]]) -> None:
    """By node, the revision that was sent, and why that failed. A newer one may have come since."""
    rows, asked = [], one_of("node_name", outcomes)
    for config in read(NodeConfig, *asked, without=(*BULKY, "plan_json"), lock="wait"):
        revision, error = outcomes[config.pk]
        is_moot = error and config.delivered_revision >= revision
        if config.pushed_revision < revision and not is_moot:
            pushed = config.pushed_revision if error else revision
            rows.append({"node_name": config.pk, "pushed_revision": pushed, "push_error": error})
    update_rows(NodeConfig, rows)


def push_addresses(config: NodeConfig, node_addresses: Sequence[str]) -> list[str]:
    """Where a push may go. An agent can choose among these, but cannot name another host."""
    candidates = (_unicast_ip(text) for text in [config.report_address, *node_addresses])
    allowed = list(dict.fromkeys(address for address in candidates if address))
    named = _unicast_ip(config.listen_host)
    return [named] if named and named in allowed else allowed[:_MAX_ADDRESSES]


def _unicast_ip(text: str) -> str | None:
    """Host names are left out, since whoever controls one could point it anywhere."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_link_local or address.is_multicast or address.is_unspecified:
        return None
    return str(address)


def _push(config: NodeConfig, node_addresses: Sequence[str]) -> str:
    """Return why the push failed, or an empty string."""
    signed = sign(config)
    failures = []
    for address in push_addresses(config, node_addresses):
        try:
            status = _post(address, config.listen_port, signed)
        except OSError as error:
            outcome = error.strerror or "no answer"
        except http.client.HTTPException:
            outcome = "the answer was not HTTP"
        else:
            if status == http.client.OK:
                return ""
            outcome = f"HTTP {status}"
        failures.append(f"{address} port {config.listen_port}: {outcome}")
    return "; ".join(failures) or "the node has no address that a push may go to"


def _post(address: str, port: int | None, signed: SignedConfig) -> int:
    # http.client follows no redirect and reads no proxy setting.
    with closing(http.client.HTTPConnection(address, port, timeout=_TIMEOUT_SECONDS)) as connection:
        headers = {"Content-Type": "application/json", "Loadline-Signature": signed.signature}
        connection.request("POST", "/config", signed.body.encode(), headers)
        return connection.getresponse().status
