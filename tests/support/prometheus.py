"""A real Prometheus on loopback that holds the samples it is given."""

import contextlib
import json
import subprocess
import time
from collections import defaultdict

import requests

from tests.support.programs import free_port, require_program


def _open_metrics(series):
    families = defaultdict(list)
    for name, labels, samples in series:
        pairs = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
        families[name] += [f"{name}{{{pairs}}} {value} {at}\n" for at, value in samples]
    return "".join(line for lines in families.values() for line in lines) + "# EOF\n"


@contextlib.contextmanager
def prometheus_server(folder, series, tls=None):
    """Yields the URL. `series`: (name, labels, [(unix_seconds, value), ...]) each.

    `tls` is the paths of a self-signed certificate for 127.0.0.1 and of its key.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "samples.txt").write_text(_open_metrics(series))
    (folder / "config.yml").write_text("{}")
    load = [require_program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "--quiet"]
    load += ["--max-block-duration=2000h", "samples.txt", "data"]
    subprocess.run(load, cwd=folder, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    command = [require_program("prometheus"), "--config.file=config.yml"]
    command += ["--storage.tsdb.path=data", "--storage.tsdb.retention.time=10y"]
    command += [f"--web.listen-address={address}"]
    if tls:
        files = {"cert_file": str(tls[0]), "key_file": str(tls[1])}
        (folder / "web.yml").write_text(json.dumps({"tls_server_config": files}))
        command += ["--web.config.file=web.yml"]
    url = f"{'https' if tls else 'http'}://{address}"
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not _is_ready(url, str(tls[0]) if tls else True):
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (folder / "log").read_text()[-2000:]
            time.sleep(0.05)
        yield url
    finally:
        process.kill()
        process.wait()


def _is_ready(url, verify):
    with contextlib.suppress(requests.RequestException):
        return requests.get(f"{url}/-/ready", timeout=2, verify=verify).ok
    return False
