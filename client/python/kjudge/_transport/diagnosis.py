"""gRPC reports a failed handshake as it does an absent daemon, so this makes one of its own."""

import socket
import ssl
from importlib import resources

from kjudge._transport.address import Address
from kjudge._transport.credentials import Credentials, trusting


def tls_fault(address: Address, credentials: Credentials) -> str:
    """What is wrong; empty if TLS is not to blame. It sends no token."""
    if address.path:
        return ""
    end, reason = _shake_hands(address, credentials.context or trusting(None))
    # A daemon that is stopping hangs up too, but on everyone.
    if end == "hung up" and "tls_cert" in credentials.files:
        end = _shake_hands(address, trusting(credentials.contents.get("tls_ca")))[0]
        end += " only without a certificate"
    lines = (resources.files(__package__) / "tls_faults.txt").read_text().splitlines()
    faults = dict(line.split(": ", 1) for line in lines if not line.startswith("#"))
    fault = faults.get(f"{'tls' if credentials.context else 'plain'} {end}", "")
    fault = fault.format(reason=reason, name=address.certified_name)
    return fault and f"the daemon at {address} {fault}"


def _shake_hands(address: Address, context: ssl.SSLContext) -> tuple[str, str]:
    """Until the daemon's first byte, since TLS 1.3 refuses a client only after the handshake."""
    try:
        with (
            socket.create_connection((address.host, address.port), timeout=1) as link,
            context.wrap_socket(link, server_hostname=address.certified_name) as session,
        ):
            return "welcomed" if session.recv(1) else "hung up", ""
    except ssl.SSLCertVerificationError as error:
        return "untrusted", error.verify_message
    except (ssl.SSLError, ConnectionResetError, BrokenPipeError) as error:
        return "plain" if getattr(error, "reason", "") == "WRONG_VERSION_NUMBER" else "hung up", ""
    except OSError:
        return "silence", ""
