"""A self-signed certificate for 127.0.0.1, mounted as Kubernetes mounts a Secret."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def mount_new_certificate(folder):
    """Make or renew `tls.crt` and `tls.key` by turning one link. Returns the certificate's PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=console")
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, version = serialization.Encoding.PEM, folder / secrets.token_hex(4)
    version.mkdir(parents=True)
    (version / "tls.crt").write_bytes(certificate.public_bytes(pem))
    (version / "tls.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for file in ("tls.crt", "tls.key"):
        if not (folder / file).exists():
            (folder / file).symlink_to(f"..data/{file}")
    return (folder / "tls.crt").read_text()
