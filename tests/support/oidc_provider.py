"""An OpenID provider on loopback, which signs with RS256 and insists on PKCE."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "loadline", "the-clients-secret"


def new_key():
    return rsa.generate_private_key(65537, 2048)


class Provider(ThreadingHTTPServer):
    """`with Provider() as provider:` signs everyone in as `claims`. None leaves a claim out."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signing_key = new_key()
        self.claims, self.user_info, self.metadata, self.flows = {}, {}, {}, {}
        self.is_down = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def environment(self):
        return {
            "LOADLINE_OIDC_ISSUER": self.issuer,
            "LOADLINE_OIDC_CLIENT_ID": CLIENT_ID,
            "LOADLINE_OIDC_CLIENT_SECRET": CLIENT_SECRET,
            "LOADLINE_OIDC_ADMIN_GROUPS": "platform",
            "LOADLINE_OIDC_VIEWER_GROUPS": "staff, support",
            "LOADLINE_OIDC_TENANT_GROUPS": "shop-team=shop",
        }

    def authorize(self, url):
        """Where the browser is sent back to."""
        asked, code = dict(parse_qsl(urlsplit(url).query)), secrets.token_hex(8)
        self.flows[code] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def page(self, path):
        if path == "/keys":
            public = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
            return {"keys": [public | {"kid": "1", "alg": "RS256"}]}
        if path == "/userinfo":
            return {"sub": self.claims["sub"]} | self.user_info
        return {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "userinfo_endpoint": f"{self.issuer}/userinfo",
            "jwks_uri": f"{self.issuer}/keys",
        } | self.metadata

    def tokens(self, form, authorization):
        asked = self.flows.pop(form["code"], None)
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        basic = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if not (
            asked
            and (authorization == f"Basic {basic}" or form.get("client_secret") == CLIENT_SECRET)
            and form["redirect_uri"] == asked["redirect_uri"]
            and base64.urlsafe_b64encode(digest).decode().rstrip("=") == asked["code_challenge"]
        ):
            return None
        now = int(time.time())
        claims = {"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 300}
        claims |= {"nonce": asked["nonce"]} | self.claims
        stated = {name: value for name, value in claims.items() if value is not None}
        id_token = jwt.encode(stated, self.signing_key, "RS256", {"kid": "1"})
        return {"id_token": id_token, "access_token": "opaque", "token_type": "Bearer"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.is_down:
            self._send(503, {})
        elif self.path.startswith("/authorize"):
            self._send(302, {}, Location=self.server.authorize(self.path))
        else:
            self._send(200, self.server.page(self.path))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        tokens = self.server.tokens(form, self.headers["Authorization"])
        self._send(200 if tokens else 400, tokens or {"error": "invalid_grant"})

    def _send(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
