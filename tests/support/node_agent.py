"""The real agent as a process, and plain folders that stand for a node's kernel files."""

import hmac
import http.client
import json
import subprocess
import sys
from contextlib import closing, contextmanager

AGENT = [sys.executable, "-m", "nodeagent"]


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


def make_cgroup_root(folder):
    (folder / "cgroup/kubepods/burstable").mkdir(parents=True)
    return write_files(folder / "cgroup", {"cgroup.controllers": "cpu memory\n"})


def add_pod_cgroup(root, uid, weight=39):
    """Return the pod's cpu.weight file."""
    name = f"kubepods/burstable/pod{uid}/cpu.weight"
    return write_files(root, {name: f"{weight}\n"}) / name


def config_body(weights, *, revision=1, epoch=1, node="node-a", mode="enforce", **fields):
    pods = {uid: {"controls": {"cpuWeight": weight}} for uid, weight in weights.items()}
    document = {"format": 1, "node": node, "epoch": epoch, "revision": revision, "mode": mode}
    return json.dumps(document | {"pods": pods} | fields)


def signature_of(body, key):
    return hmac.new(key.encode(), body.encode(), "sha256").hexdigest()


def push(port, body, signature=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        headers = {"Loadline-Signature": signature} if signature else {}
        connection.request("POST", "/config", body, headers)
        return connection.getresponse().status


@contextmanager
def running_agent(folder, server, token, *flags, node="node-a", program=AGENT):
    """Run on `folder`/cgroup and `folder`/state; pytest shows the log if the test fails."""
    (folder / "token").write_text(f"{token}\n")
    command = [*program, "run", "--server", server, "--node-name", node]
    command += ["--token-file", folder / "token", "--kubelet-dir", folder / "kubelet"]
    process = subprocess.Popen([*command, *_folder_flags(folder), *map(str, flags)])
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        finally:
            process.kill()


def restore(folder):
    command = [*AGENT, "restore", *_folder_flags(folder)]
    return subprocess.run(command, capture_output=True, text=True, timeout=30)


def _folder_flags(folder):
    return ["--cgroup-root", folder / "cgroup", "--state-dir", folder / "state"]
