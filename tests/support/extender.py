"""A small extender on loopback, answering each verb as the test says."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        extender, verb = self.server.extender, self.path.rpartition("/")[2]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        extender.calls.append((verb, body))
        extender.last = self
        answer = extender.answers[verb]
        with contextlib.suppress(OSError):
            reply = answer(self, body) if callable(answer) else answer
            if reply is not None:
                self.send(200, json.dumps(reply).encode())

    def send(self, status, payload, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(payload), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


class FakeExtender:
    """An answer is JSON, or a function of the handler and the body that returns JSON or None."""

    def __init__(self, tls=None, **answers):
        self.answers, self.calls = answers, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.extender = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/ext"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def config(self, **fields):
        verbs = {f"{verb}Verb": verb for verb in self.answers}
        return {"urlPrefix": self.url, "weight": 1, "nodeCacheCapable": True, **verbs, **fields}
