"""An administrator who reads pages, and now and then previews and saves a change."""

import itertools
import random
from collections import Counter

import requests

from tests.benchmarks.throughput.rig import in_parallel

_CROWD = 64
_PATHS = (
    "/", "/nodes/", "/nodes/node-0/", "/nodes/node-0/pods/", "/nodes/with-agent/enforcement/",
    "/pods/", "/pods/default/resident-0/", "/gangs/", "/hot-spots/", "/cluster-report/",
    "/policies/thresholds/", "/policies/qos-policies/web/history/",
)  # fmt: skip
_ROUTES = ("nodes/", "pods/", "nodes/node-0/utilization/?window=1h")


class Visitor:
    def __init__(self, installation):
        self.counts = Counter()
        self._installation = installation
        self._paths = itertools.cycle([*_PATHS, *(f"/api/v1/{route}" for route in _ROUTES)])
        self._weights = itertools.count(100)
        self._session = session = requests.Session()
        session.trust_env = False
        # A kept connection would leave one web worker cold, to warm up late and pass for growth.
        session.headers["Connection"] = "close"
        url = f"{installation.url}/login/"
        session.get(url, timeout=60)
        form = dict(zip(("username", "password"), installation.login, strict=True))
        form["csrfmiddlewaretoken"] = next(c.value for c in session.cookies if "csrf" in c.name)
        session.post(url, form, timeout=60).raise_for_status()

    def crowd_in(self):
        """The web server starts its threads as they are needed, which would pass for growth."""
        routes = _ROUTES * _CROWD
        in_parallel(lambda route: self._installation.api("GET", route), routes, threads=_CROWD)

    def read_a_page(self):
        path = next(self._paths)
        is_api = path.startswith("/api/")
        headers = {"Authorization": f"Bearer {self._installation.token}"} if is_api else {}
        url = self._installation.url + path
        reply = self._session.get(url, headers=headers, allow_redirects=False, timeout=60)
        assert reply.status_code == 200, f"{path} got {reply.status_code}"
        self.counts["pages"] += 1

    def change_policies(self):
        qos = {"podSelector": {"matchLabels": {"tier": "web"}}}
        qos["cpu"] = {"weight": next(self._weights)}
        threshold = {"cpu": random.randrange(60, 80)}
        for route, spec in (
            ("thresholds/default/?dryRun=true", threshold),
            ("thresholds/default/", threshold),
            ("qos-policies/web/", qos),
        ):
            reply = self._installation.api("PUT", route, {"spec": spec})
            assert reply.status < 300, f"{route} got {reply.status}: {reply.text[:200]}"
        self.counts["previews and edits"] += 1
