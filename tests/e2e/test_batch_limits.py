"""A batch pod's limits, from the API server through the console to the real agent's files."""

from scheduling.resources import BATCH_CPU, BATCH_MEMORY
from tests.nodeagent.node import Node, value
from tests.support import kube_objects as kube
from tests.support.control_plane import ControlPlane
from tests.support.installation import Installation, eventually
from tests.support.node_agent import running_agent
from tests.support.servers import free_port

LIMITS = {"cpu.max": "200000 100000", "memory.max": str(256 << 20)}
KUBELETS = {"cpu.idle": "0", "memory.low": "0", "io.weight": "default 100"}
ENFORCED = {"cpu.idle": "1", "memory.low": str(128 << 20), "io.weight": "default 20"}


def test_a_batch_pod_keeps_its_limits_in_observe_mode(tmp_path):
    (tmp_path / "console").mkdir()
    with (
        ControlPlane() as plane,
        Installation(tmp_path / "console", kubeconfig=plane.kubeconfig) as console,
    ):
        plane.create(kube.node("node-a"))
        amounts = {BATCH_CPU: "2000", BATCH_MEMORY: "256Mi"}
        container = kube.container(resources={"requests": amounts, "limits": amounts})
        pod = plane.create(kube.pod("crunch", nodeName="node-a", containers=[container]))
        group = Node(tmp_path).add_group(f"kubepods/besteffort/pod{pod['metadata']['uid']}")
        spec = {
            "class": "BE",
            "podSelector": {"matchLabels": {"tier": "batch"}},
            "memory": {"preferPercent": 50},
            "io": {"weight": 20},
        }
        assert console.api("PUT", "qos-policies/batch/", {"spec": spec}).status == 201
        assert console.api("PUT", "mode/", {"mode": "enforce"}).status == 200
        eventually(lambda: console.api("GET", "nodes/node-a/").status == 200)
        owner = {"name": "node-a", "role": "node", "node": "node-a"}
        token = console.api("POST", "tokens/", owner).json["token"]

        def becomes(files):
            def check():
                assert {name: value(group / name) for name in files} == files
                return True

            eventually(check, 10)

        def in_force():
            pods = console.api("GET", "nodes/node-a/enforcement/").json["pods"]
            rows = (row for pod in pods for row in pod["controls"])
            return {row["file"]: row["actual"] for row in rows if row["inForce"]}

        # With an hour between reports, each change has to come by push.
        flags = ["--listen", f"127.0.0.1:{free_port()}", "--report-every", 3600]
        with running_agent(tmp_path, console.url, token, *flags):
            becomes(LIMITS | KUBELETS | {"cpu.idle": "1"})
            label = {"metadata": {"labels": {"tier": "batch"}}}
            plane.request("PATCH", "/api/v1/namespaces/default/pods/crunch", label)
            becomes(LIMITS | ENFORCED)

            assert console.api("PUT", "mode/", {"mode": "observe"}).status == 200
            becomes(LIMITS | KUBELETS)
            eventually(lambda: in_force() == LIMITS, 10)
