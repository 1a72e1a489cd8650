"""containerd and a kubelet with three static pods, one of each Kubernetes QoS class."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from tests.guest.inside.processes import start, wait_for

KUBELET_DIR = Path("/run/kubelet")
KUBEPODS = Path("/sys/fs/cgroup/kubepods")
_BIN = Path("/run/bin")
_IMAGE = "localhost/sleep:1"
_READ_ONLY_PORT = 10255
_RESOURCES = {
    "pinned": {"limits": {"cpu": "2", "memory": "128Mi"}},
    "service": {
        "requests": {"cpu": "250m", "memory": "32Mi"},
        "limits": {"cpu": "500m", "memory": "128Mi"},
    },
    "batch": {},
}
_CONTAINERD_CONFIG = f"""
version = 2
root = "/run/containerd-root"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{_IMAGE}"
disable_apparmor = true
"""
_KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": "/run/manifests",
    "podLogsDir": "/run/pod-logs",
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "address": "127.0.0.1",
    "readOnlyPort": _READ_ONLY_PORT,
    "enableServer": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "resolvConf": "",
    "cgroupDriver": "cgroupfs",
    "runtimeRequestTimeout": "10m",
}


class Pod(NamedTuple):
    uid: str
    group: Path
    container: Path
    restarts: int


def start_containerd(packages, kubelet):
    programs = ["containerd", "containerd-shim-runc-v2", "ctr", "runc"]
    # Paging programs in from the host's file system is slower than copying them.
    for program in [kubelet, *(Path(packages, "usr/bin", name) for name in programs)]:
        shutil.copy(program, _BIN)
    Path("/run/containerd.toml").write_text(_CONTAINERD_CONFIG)
    start("containerd", "containerd", "--config", "/run/containerd.toml")
    Path("/run/image.tar").write_bytes(_image())
    wait_for("containerd", Path("/run/containerd/containerd.sock").exists)
    load = ["ctr", "--connect-timeout", "5m", "-n", "k8s.io", "images", "import", "/run/image.tar"]
    subprocess.run(load, check=True)


def start_kubelet():
    manifests = Path(_KUBELET_CONFIG["staticPodPath"])
    if not manifests.exists():
        manifests.mkdir()
        for name, resources in _RESOURCES.items():
            (manifests / f"{name}.json").write_text(json.dumps(_manifest(name, resources)))
    Path("/run/kubelet.json").write_text(json.dumps(_KUBELET_CONFIG))
    folders = [f"--root-dir={KUBELET_DIR}", f"--cert-dir={KUBELET_DIR}/pki"]
    return start("kubelet", "kubelet", "--config=/run/kubelet.json", *folders)


def wait_for_pods(kubelet):
    def probe():
        if kubelet.poll() is not None:
            raise RuntimeError(f"the kubelet exited with status {kubelet.returncode}")
        pods = running_pods()
        return pods if pods.keys() == _RESOURCES.keys() else None

    return wait_for("the kubelet to run its pods", probe)


def running_pods():
    connection = HTTPConnection("127.0.0.1", _READ_ONLY_PORT, timeout=60)
    connection.request("GET", "/pods")
    pods = {}
    for pod in json.load(connection.getresponse())["items"] or []:
        uid = pod["metadata"]["uid"]
        for status in pod["status"].get("containerStatuses", []):
            if "running" in status["state"]:
                parent = pod["status"]["qosClass"].lower().replace("guaranteed", "")
                group = KUBEPODS / parent / f"pod{uid}"
                container = group / status["containerID"].removeprefix("containerd://")
                pods[status["name"]] = Pod(uid, group, container, status["restartCount"])
    return pods


def _manifest(name, resources):
    container = {"name": name, "image": _IMAGE, "imagePullPolicy": "Never", "resources": resources}
    # So that its cgroup may open the guest's scratch disk.
    container["securityContext"] = {"privileged": True}
    spec = {"hostNetwork": True, "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def _image():
    layer = _tar({"busybox": (_BIN / "busybox").read_bytes()})
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/busybox", "sleep", "1000000"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [_IMAGE], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {n: json.dumps(d).encode() for n, d in documents.items()})


def _tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
