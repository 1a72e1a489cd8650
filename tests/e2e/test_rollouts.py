"""A rollout and a pause with real agents, on plain folders that stand for their cgroups."""

from contextlib import ExitStack

from tests.support import kube_objects as kube
from tests.support.control_plane import ControlPlane
from tests.support.installation import Installation
from tests.support.node_agent import add_pod_cgroup, make_cgroup_root, running_agent, write_files
from tests.support.waiting import eventually


def test_a_failing_change_halts_and_a_pause_puts_values_back(tmp_path):
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        console = stack.enter_context(Installation(tmp_path / "up", kubeconfig=plane.kubeconfig))
        files = {name: start_node(stack, plane, console, tmp_path / name) for name in ("a", "b")}

        def weights():
            return {name: file.read_text().strip() for name, file in files.items()}

        def save(spec, **more):
            reply = console.api("PUT", "qos-policies/web/", {"spec": spec, **more})
            assert reply.status in (200, 201), reply.text

        def rollout():
            return console.api("GET", "rollouts/").json["results"][0]

        def column(path, key):
            return [row[key] for row in console.api("GET", path).json["results"]]

        save({"cpu": {"weight": 400}})
        console.api("PUT", "mode/", {"mode": "enforce"})
        eventually(lambda: column("qos-policies/web/nodes/", "state") == ["in-force"] * 2, 30)

        save({"cpu": {"weight": 500}}, rolloutPercent=50)
        eventually(lambda: sorted(weights().values()) == ["400", "500"])
        first, other = sorted(files, key=weights().get, reverse=True)
        written_at = files[other].stat().st_mtime_ns

        save({"cpu": {"weight": 600}, "io": {"weight": 50}})
        eventually(lambda: rollout()["state"] == "halted")
        assert f"{first}: ioWeight of pod" in rollout()["reason"]
        eventually(lambda: column("qos-policies/web/nodes/", "revisionInForce") == [1, 1])
        assert weights() == {"a": "400", "b": "400"}
        assert files[other].stat().st_mtime_ns == written_at

        console.api("PUT", "pauses/nodes/a/", {"reason": "Testing"})
        eventually(lambda: column("pauses/nodes/", "state") == ["confirmed"])
        assert weights() == {"a": "39", "b": "400"}
        console.api("DELETE", "pauses/nodes/a/")
        eventually(lambda: weights() == {"a": "400", "b": "400"})


def start_node(stack, plane, console, folder):
    """Returns the cpu.weight of its one pod, whose empty io.weight makes that control fail."""
    name = folder.name
    plane.create(kube.node(name))
    uid = plane.create(kube.pod(f"web-{name}", nodeName=name))["metadata"]["uid"]
    eventually(lambda: console.api("GET", f"nodes/{name}/").status == 200)
    weight = add_pod_cgroup(make_cgroup_root(folder), uid)
    write_files(weight.parent, {"io.weight": ""})
    token = console.api("POST", "tokens/", {"name": name, "role": "node", "node": name}).json
    stack.enter_context(running_agent(folder, console.url, token["token"], node=name))
    return weight
