"""gRPC reports a failed handshake as it does an absent daemon, so this makes one of its own."""

import socket
import ssl

from kjudge._transport.address import Address
from kjudge._transport.credentials import Credentials, trusting


def tls_fault(address: Address, credentials: Credentials) -> str:
    """What is wrong; empty if TLS is not to blame. It sends no token."""
    if address.path:
        return ""
    failure = _shake_hands(address, credentials.context or trusting(None))
    daemon = f"the daemon at {address}"
    if credentials.context is None:
        if failure is None or isinstance(failure, ssl.SSLCertVerificationError):
            return (
                f"{daemon} needs TLS and credentials; source a client.env from `kjudge certs`, "
                "or set KJUDGE_TLS_CA and a token or certificate"
            )
    elif isinstance(failure, ssl.SSLCertVerificationError):
        return (
            f"{daemon} has a certificate that is not trusted: {failure.verify_message}; it must be "
            f"for {address.certified_name}, in date, and signed by the authority in KJUDGE_TLS_CA"
        )
    elif getattr(failure, "reason", "") == "WRONG_VERSION_NUMBER":
        return f"{daemon} has no TLS, and this client is set to use it"
    elif (
        "tls_cert" in credentials.files
        and _is_hang_up(failure)
        # A daemon that is stopping hangs up too, but on everyone.
        and _shake_hands(address, trusting(credentials.contents.get("tls_ca"))) is None
    ):
        return (
            f"{daemon} refuses this client's certificate: it has expired, or the authority in the "
            "daemon's --tls-client-ca did not sign it"
        )
    return ""


def _is_hang_up(failure: OSError | None) -> bool:
    return isinstance(failure, ssl.SSLError | ConnectionResetError | BrokenPipeError)


def _shake_hands(address: Address, context: ssl.SSLContext) -> OSError | None:
    """Until the daemon's first byte, since TLS 1.3 refuses a client only after the handshake."""
    try:
        with (
            socket.create_connection((address.host, address.port), timeout=1) as link,
            context.wrap_socket(link, server_hostname=address.certified_name) as session,
        ):
            return None if session.recv(1) else ConnectionResetError()
    except OSError as error:
        return error
