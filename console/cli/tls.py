"""The console's own certificate, which may be renewed while it serves."""

import logging
import ssl
from pathlib import Path

from console.cli.errors import BadInput

_log = logging.getLogger(__name__)


class ServedCertificate:
    def __init__(self, certificate_file: Path, key_file: Path) -> None:
        # Not resolved: Kubernetes renews a mounted Secret by turning a symbolic link.
        self.files = (certificate_file.absolute(), key_file.absolute())
        self._stamps = self._read_stamps()
        try:
            self._context = self._load()
        except OSError as error:
            raise BadInput(
                f"--tls-cert {certificate_file} and --tls-key {key_file} cannot be used "
                f"({error.strerror or error}): give a PEM certificate and its unencrypted key"
            ) from None

    def context(self) -> ssl.SSLContext:
        """For a new connection. A pair that is half written leaves the last good one in use."""
        if (stamps := self._read_stamps()) != self._stamps:
            self._stamps = stamps
            try:
                self._context = self._load()
            except OSError as error:
                _log.warning("Keeping the last certificate: %s: %s", self.files[0], error)
            else:
                _log.info("Serving the renewed certificate %s.", self.files[0])
        return self._context

    def _read_stamps(self) -> list[tuple[int, int, int]]:
        try:
            return [(s.st_ino, s.st_ctime_ns, s.st_size) for s in map(Path.stat, self.files)]
        except OSError:
            return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        # Without a password OpenSSL would ask the terminal for an encrypted key's.
        context.load_cert_chain(*self.files, password="")
        return context


def open_certificate(
    certificate_file: Path | None, key_file: Path | None
) -> ServedCertificate | None:
    if certificate_file and key_file:
        return ServedCertificate(certificate_file, key_file)
    if certificate_file or key_file:
        raise BadInput("--tls-cert and --tls-key go together: give both or neither")
    return None
