"""Where the API server is and how to log in, as the kubernetes package reads them."""

import os
import ssl
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from kubernetes import config as kube_config
from kubernetes.client import Configuration
from requests.utils import get_environ_proxies, select_proxy

# The package's refresh hook costs as much as a request, so it is not asked before each one.
_ASK_FOR_TOKEN_EVERY_SECONDS = 10
# Many threads meet the same 401, and an exec plugin is slow to run.
_RELOAD_AT_MOST_EVERY_SECONDS = 1


class KubeconfigError(Exception):
    """The configuration cannot be used. The message is one line."""


@dataclass(frozen=True, slots=True)
class Access:
    server: SplitResult
    tls: ssl.SSLContext | None
    tls_server_name: str
    proxy: SplitResult | None


class Credentials:
    """From `kubeconfig`, else $KUBECONFIG, the pod's service account, or ~/.kube/config."""

    def __init__(self, kubeconfig: str | os.PathLike[str] | None = None) -> None:
        self._path = os.fspath(kubeconfig or os.environ.get("KUBECONFIG", ""))
        if not self._path and "KUBERNETES_SERVICE_HOST" not in os.environ:
            self._path = str(Path.home() / ".kube" / "config")
        self._lock = threading.Lock()
        self._reloaded_at = float("-inf")
        self._load()

    def authorization(self) -> str | None:
        """The Authorization header, renewed when its stated expiry nears."""
        with self._lock:
            if time.monotonic() - self._asked_at > _ASK_FOR_TOKEN_EVERY_SECONDS:
                self._ask_for_token()
            return self._authorization

    def reload(self) -> None:
        """Read everything again after a 401: tokens and certificates rotate unannounced."""
        with self._lock:
            if time.monotonic() - self._reloaded_at > _RELOAD_AT_MOST_EVERY_SECONDS:
                try:
                    self._load()
                finally:
                    self._reloaded_at = time.monotonic()

    def _load(self) -> None:
        if self._path and not any(map(os.path.exists, self._path.split(os.pathsep))):
            raise self._error("there is no such file")
        configuration = Configuration()
        try:
            if self._path:
                kube_config.load_kube_config(  # type: ignore[no-untyped-call]
                    self._path, client_configuration=configuration, persist_config=False
                )
            else:
                kube_config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            self.access = _access_of(configuration)
        # The loader passes on whatever a malformed file happens to raise.
        except Exception as error:
            raise self._error(error) from error
        self._configuration = configuration
        self._ask_for_token()

    def _ask_for_token(self) -> None:
        self._asked_at = time.monotonic()
        try:
            header = self._configuration.auth_settings().get("BearerToken", {}).get("value")
        except (OSError, kube_config.ConfigException) as error:
            raise self._error(error) from error
        self._authorization: str | None = header.strip() if header else None

    def _error(self, cause: object) -> KubeconfigError:
        source = self._path or "the pod's service account"
        reason = " ".join(str(cause).split()).rstrip(".")
        return KubeconfigError(f"{source}: {reason}; give --kubeconfig a file that kubectl can use")


def _access_of(configuration: Configuration) -> Access:
    server = urlsplit(configuration.host)
    if configuration.host == Configuration().host:
        raise ValueError("the current context's cluster has no server")
    if server.scheme not in ("http", "https") or not server.hostname or server.port == 0:
        raise ValueError(f"server must be an https:// URL, got {configuration.host!r}")
    tls = None
    if server.scheme == "https":
        tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        # Since Python 3.13 the default refuses cluster CAs that kubectl accepts.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not configuration.verify_ssl:
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
        if configuration.cert_file:
            tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    return Access(
        server, tls, configuration.tls_server_name or server.hostname, _proxy_of(configuration)
    )


def _proxy_of(configuration: Configuration) -> SplitResult | None:
    """The kubeconfig's proxy-url, else the environment's proxy unless NO_PROXY excepts the host."""
    url = configuration.proxy
    if url == Configuration().proxy:
        is_local = urlsplit(configuration.host).hostname in ("localhost", "127.0.0.1", "::1")
        url = (
            None
            if is_local
            else select_proxy(configuration.host, get_environ_proxies(configuration.host))
        )
    if not url:
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    if proxy.scheme != "http":
        raise ValueError(f"the proxy must be an http:// URL, not {proxy.scheme}://")
    return proxy
