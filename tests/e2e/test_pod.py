"""`loadline up` under a pod's conditions, which namespaces of the test's own provide."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import kube_objects
from tests.support.control_plane import free_port
from tests.support.installation import LOADLINE, Installation, clean_environment
from tests.support.waiting import eventually

ISOLATED = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]
# A service account's files, a writable volume and /tmp on a read-only root, and an unknown user.
ENTER_POD = """
set -e
account=/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs none /run
mkdir -p $account /run/volume /run/tmp
cp ca.crt token $account
mount -o remount,bind,ro /
cd /
export TMPDIR=/run/tmp LOADLINE_DATA_DIR=/run/volume
unset HOME USER LOGNAME
exec unshare --map-user=61234 --map-group=61234 "$@"
"""


def test_it_schedules_and_stops_as_a_pods_first_process(cluster, tmp_path):
    if subprocess.run([*ISOLATED, "mount", "-o", "remount,bind,ro", "/"]).returncode:
        pytest.skip("this machine gives no user namespaces")
    (tmp_path / "ca.crt").write_bytes(cluster.certificate.read_bytes())
    (tmp_path / "token").write_text(cluster.token)
    cluster.create(kube_objects.node("only"), kube_objects.pod("placed"))
    port, log = free_port(), tmp_path / "log"
    client = Installation(tmp_path, demo=True)
    client.url = f"http://127.0.0.1:{port}"
    env = clean_environment(
        KUBERNETES_SERVICE_HOST="127.0.0.1",
        KUBERNETES_SERVICE_PORT=str(cluster.port),
        LOADLINE_ADMIN_TOKEN=client.token,
        LOADLINE_LOG_FORMAT="json",
    )
    up = [*LOADLINE, "up", "--mode", "enforce", "--port", str(port), "--web-workers", "1"]
    with log.open("w") as output:
        command = [*ISOLATED, "sh", "-c", ENTER_POD, "sh", *up]
        outer = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output)
    try:
        eventually(lambda: "is at" in log.read_text() or outer.poll() is not None, 90)
        client.report("only")
        assert cluster.wait_for_binding("placed") == "only"
        first = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        os.kill(first, signal.SIGTERM)
        assert outer.wait(20) == 0
    finally:
        outer.kill()
        print(log.read_text())
    login, address = map(json.loads, log.read_text().splitlines())
    assert "run `loadline login`" in login["message"]
    assert address["pid"] == 1
