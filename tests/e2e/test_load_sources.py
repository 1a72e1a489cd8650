"""`loadline up` on a real API server, with NodeMetric objects and a real Prometheus."""

import time

from tests.support import kube_objects
from tests.support.installation import Installation
from tests.support.load_sources import NODE_METRICS, node_exporter, node_metric
from tests.support.prometheus import prometheus_server
from tests.support.waiting import eventually

SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "nodemetrics.slo.koordinator.sh"},
    "spec": {
        "group": "slo.koordinator.sh",
        "scope": "Cluster",
        "names": {"plural": "nodemetrics", "kind": "NodeMetric"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": SCHEMA}],
    },
}


def test_each_node_is_fed_by_the_first_source_that_has_it(cluster, tmp_path):
    now = int(time.time())
    cluster.create(DEFINITION, kube_objects.node("a"), kube_objects.node("b"))
    path = (
        f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{DEFINITION['metadata']['name']}"
    )

    def is_established():
        conditions = cluster.request("GET", path)["status"]["conditions"] or []
        return any((c["type"], c["status"]) == ("Established", "True") for c in conditions)

    eventually(is_established, 30, "the NodeMetric kind")
    cluster.request("POST", NODE_METRICS, node_metric("a", now, "3"))
    cluster.request("POST", NODE_METRICS, node_metric("b", now, "3") | {"status": {}})
    times = range(now - 600, now, 15)
    series = [each for name in "ab" for each in node_exporter(name, times, lambda _: 1)]
    kubeconfig = cluster.write_kubeconfig(tmp_path / "kubeconfig")
    with prometheus_server(tmp_path / "prometheus", series) as url:
        arguments = ["--load-source", "koordinator,metrics-server", "--load-source", "prometheus"]
        arguments += ["--prometheus-url", url]
        with Installation(tmp_path, kubeconfig=kubeconfig, arguments=arguments) as installation:

            def fed_nodes():
                nodes = installation.api("GET", "nodes/").json["results"]
                return all(node["source"] and node["sourceErrors"] for node in nodes) and nodes

            nodes = eventually(fed_nodes, 30, "both nodes' load")
    cluster.request("DELETE", path)
    assert [(node["source"], node["cpu"]["recent"], node["stale"]) for node in nodes] == [
        ("koordinator", 75, False),
        ("prometheus", 25, False),
    ]
    assert list(nodes[0]["sourceErrors"]) == ["metrics-server"]
