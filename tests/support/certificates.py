"""Certificates for loopback servers: a good one, and each kind that a client must refuse."""

import ssl
import tempfile
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import trustme

from tests.support.loopback import HOST


@cache
def _authority():
    return trustme.CA()


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="cloudmail-ca-")


@cache
def ca_file():
    """The file that makes a client trust every certificate here but the untrusted one."""
    path = Path(_folder().name, "ca.pem")
    _authority().cert_pem.write_to_path(path)
    return str(path)


@cache
def certificate(kind="valid"):
    match kind:
        case "valid":
            return _authority().issue_cert(HOST, "localhost")
        case "untrusted":
            return trustme.CA().issue_cert(HOST, "localhost")
        case "expired":
            return _authority().issue_cert(HOST, "localhost", not_after=datetime(2020, 1, 1, tzinfo=UTC))
        case "wrong-host":
            return _authority().issue_cert("elsewhere.example")
    raise ValueError(f"no certificate of the kind {kind!r}")


def server_context(kind="valid"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate(kind).configure_cert(context)
    return context
