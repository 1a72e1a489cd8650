"""A real Prometheus on loopback that holds the samples it is given."""

import contextlib
import json
import struct
import subprocess
import time

import requests

from tests.support.programs import free_port, require_program


def _varint(number):
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _write_request(series):
    """Remote write's protobuf, as one Snappy literal. conda-forge's package has no promtool."""
    message = bytearray()
    filled = [(name, labels, rows) for name, labels, samples in series if (rows := list(samples))]
    # The first sample that the server sees sets how old the others may be.
    for name, labels, samples in sorted(filled, key=lambda each: each[2][0][0]):
        pairs = sorted({"__name__": name, **labels}.items())
        parts = [_field(1, _field(1, key.encode()) + _field(2, v.encode())) for key, v in pairs]
        for at, value in samples:
            parts.append(_field(2, struct.pack("<BdB", 9, value, 16) + _varint(round(at * 1000))))
        message += _field(1, b"".join(parts))
    return _varint(len(message)) + struct.pack("<BI", 63 << 2, len(message) - 1) + message


@contextlib.contextmanager
def prometheus_server(folder, series, tls=None):
    """Yields the URL. `series`: (name, labels, [(unix_seconds, value), ...]) each.

    `tls` is the paths of a self-signed certificate for 127.0.0.1 and of its key.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yml").write_text("{}")
    address = f"127.0.0.1:{free_port()}"
    command = [require_program("prometheus"), "--config.file=config.yml"]
    command += ["--storage.tsdb.path=data", "--storage.tsdb.retention.time=10y"]
    command += [f"--web.listen-address={address}", "--web.enable-remote-write-receiver"]
    if tls:
        files = {"cert_file": str(tls[0]), "key_file": str(tls[1])}
        (folder / "web.yml").write_text(json.dumps({"tls_server_config": files}))
        command += ["--web.config.file=web.yml"]
    url = f"{'https' if tls else 'http'}://{address}"
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    verify = str(tls[0]) if tls else True
    try:
        deadline = time.monotonic() + 60
        while not _is_ready(url, verify):
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (folder / "log").read_text()[-2000:]
            time.sleep(0.05)
        if series := list(series):
            body = _write_request(series)
            reply = requests.post(f"{url}/api/v1/write", data=body, timeout=60, verify=verify)
            assert reply.ok, reply.text
        yield url
    finally:
        process.kill()
        process.wait()


def _is_ready(url, verify):
    with contextlib.suppress(requests.RequestException):
        return requests.get(f"{url}/-/ready", timeout=2, verify=verify).ok
    return False
