"""Reserved room on a real API server, across a restart."""

from tests.support import kube_objects as kube
from tests.support.control_plane import ControlPlane
from tests.support.installation import Installation
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"


def test_reserved_room_outlives_a_restart_and_a_used_one_does_not_return(tmp_path):
    def reserve(name, cpu):
        spec = {"requests": {"cpu": cpu}, "owners": {"podSelector": {"matchLabels": {"for": name}}}}
        assert loadline.api("PUT", f"reservations/{name}/", {"spec": spec}).status == 201
        eventually(lambda: status(name)["phase"] == "Available")

    def status(name):
        return loadline.api("GET", f"reservations/{name}/").json["status"]

    def pod(name):
        return plane.request("GET", f"{PODS}/{name}")

    with ControlPlane() as plane:
        plane.create(kube.node("a", cpu=4))
        with Installation(tmp_path, kubeconfig=plane.kubeconfig) as loadline:
            reserve("kept", 3)
            reserve("used", 1)
            plane.create(kube.pod("owner", cpu=1, labels={"for": "used"}))
            eventually(lambda: status("used")["phase"] == "Succeeded")
            before = status("kept"), status("used")
            assert (before[0]["node"], before[1]["owners"]) == ("a", ["default/owner"])

            loadline.stop()
            plane.request("DELETE", f"{PODS}/owner?gracePeriodSeconds=0")
            plane.create(kube.pod("large", cpu=2), kube.pod("small", cpu=1))
            loadline.start()
            eventually(lambda: pod("small")["spec"].get("nodeName"), 30)
            eventually(lambda: "Insufficient cpu" in str(pod("large")["status"]))
            assert (status("kept"), status("used")) == before

            assert loadline.api("DELETE", "reservations/kept/").status == 204
            eventually(lambda: pod("large")["spec"].get("nodeName"))
