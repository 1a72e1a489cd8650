"""Stands between kube-scheduler and the API server, and notes what kube-scheduler decides.

Reads are redirected to the real API server. Writes are noted and dropped, so that every probe
meets the same cluster. As an extender that changes nothing, it also hears the feasible nodes and
the victims on every candidate node.
"""

import json
import re
import ssl
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_POD_PATH = re.compile(r"/api/v1/namespaces/[^/]+/pods/([^/?]+)/?(\w*)")
_SOME_POD = {"apiVersion": "v1", "kind": "Pod"}


@dataclass
class Attempt:
    feasible: list = field(default_factory=list)
    node: str = ""
    candidates: dict = field(default_factory=dict)
    # The patch that ends the attempt.
    status: dict = field(default_factory=dict)
    ended: threading.Event = field(default_factory=threading.Event)


class Witness(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api_url = plane.url
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.deleted = []
        self._attempts = defaultdict(Attempt)
        self._lock = threading.Lock()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(plane.certificate, plane.certificate.with_suffix(".key"))
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """kube-scheduler is killed with its connections open. A lost request fails its probe."""

    def attempt(self, pod_name):
        with self._lock:
            return self._attempts[pod_name]

    def attempted(self):
        with self._lock:
            return sorted(name for name, each in self._attempts.items() if each.ended.is_set())

    def answer(self, method, path, body):
        if path == "/filter":
            self.attempt(body["Pod"]["metadata"]["name"]).feasible = sorted(body["NodeNames"])
            return 200, {"NodeNames": body["NodeNames"]}
        if path == "/preempt":
            victims = body["NodeNameToMetaVictims"]
            self.attempt(body["Pod"]["metadata"]["name"]).candidates = victims
            return 200, {"NodeNameToMetaVictims": victims}
        if not (match := _POD_PATH.match(path)):
            return 201, {"apiVersion": "events.k8s.io/v1", "kind": "Event"}
        name, subresource = match.groups()
        if subresource == "binding":
            self.attempt(name).node = body["target"]["name"]
            # kube-scheduler gives the room back before it reports the failure.
            return 409, {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 409}
        if method == "DELETE":
            self.deleted.append(name)
        elif any(each["type"] == "PodScheduled" for each in body["status"].get("conditions", [])):
            attempt = self.attempt(name)
            if not attempt.ended.is_set():
                attempt.status = body["status"]
                attempt.ended.set()
        return 200, _SOME_POD


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self):
        # Version 0 would allow a list from a cache that has not yet seen the whole cluster.
        path = re.sub(r"resourceVersion=0\b", "resourceVersion=", self.path)
        self._reply(307, {}, Location=self.server.api_url + path)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(*self.server.answer(self.command, self.path, body))

    def do_PATCH(self):
        self.do_POST()

    def do_DELETE(self):
        self.do_POST()

    def log_message(self, *_):
        pass

    def _reply(self, code, body, **headers):
        content = json.dumps(body).encode()
        self.send_response(code)
        headers |= {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
