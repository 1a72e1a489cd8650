"""A loopback HTTP proxy in front of a ControlPlane, for making the network misbehave."""

import contextlib
import http.client
import json
import re
import ssl
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WATCH = r"^GET .*[?&]watch=true"
POD_WATCH = r"^GET /api/v1/pods\?watch=true"
BIND = r"^POST .*/binding"


@dataclass
class _Fault:
    pattern: str
    # An HTTP status; "drop" (hang up unsent); "lose-reply"; or "silence" (never send the body).
    kind: int | str
    times: float


class ApiProxy:
    """Use as a context manager. Patterns are searched for in "METHOD /path?query"."""

    def __init__(self, control_plane):
        self.upstream_port = control_plane.port
        self.tls = ssl.create_default_context(cafile=control_plane.certificate)
        # (monotonic time, "METHOD /path?query") of every request.
        self.log = []
        self.cuts = 0
        self._faults = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.server_bind()
        self._server.server_activate()
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        path = control_plane.folder / f"kubeconfig-{self._server.server_port}"
        self.kubeconfig = control_plane.write_kubeconfig(path, server=self.url)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut_watches()
        self._server.shutdown()
        self._server.server_close()

    def inject(self, pattern, kind, times=1):
        with self._lock:
            self._faults.append(_Fault(pattern, kind, times))

    def cut_watches(self):
        """Open watches pass on nothing more, and new ones are hung up on until `heal`."""
        self.inject(WATCH, "drop", times=float("inf"))
        self.cuts += 1

    def heal(self, pattern=None):
        with self._lock:
            self._faults = [f for f in self._faults if pattern and f.pattern != pattern]

    def times_of(self, pattern):
        return [moment for moment, line in self.log if re.search(pattern, line)]

    def fault_for(self, line):
        with self._lock:
            self.log.append((time.monotonic(), line))
            for fault in self._faults:
                if fault.times > 0 and re.search(fault.pattern, line):
                    fault.times -= 1
                    return fault.kind
        return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        """Quiet."""

    def handle(self):
        proxy = self.server.proxy
        self.upstream = http.client.HTTPSConnection(
            "127.0.0.1", proxy.upstream_port, context=proxy.tls
        )
        with (
            contextlib.closing(self.upstream),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            super().handle()

    def _relay(self):
        proxy, line = self.server.proxy, f"{self.command} {self.path}"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        cuts, fault = proxy.cuts, proxy.fault_for(line)
        if isinstance(fault, int):
            status = {"kind": "Status", "code": fault, "message": f"injected {fault}"}
            return self._answer(fault, json.dumps(status).encode())
        if fault == "drop":
            raise ConnectionAbortedError
        self.upstream.request(self.command, self.path, body, dict(self.headers))
        response = self.upstream.getresponse()
        if fault == "lose-reply":
            raise ConnectionAbortedError
        if response.status != 200 or not re.search(WATCH, line):
            return self._answer(response.status, response.read())
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if fault == "silence":
            self.rfile.read()
            raise ConnectionAbortedError
        while chunk := response.read1(1 << 16):
            if proxy.cuts != cuts:
                raise ConnectionAbortedError
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        return self.wfile.write(b"0\r\n\r\n")

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _relay
