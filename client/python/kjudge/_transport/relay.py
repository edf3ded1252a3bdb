"""A small process that makes a client's gRPC calls.

gRPC's threads and locks do not survive fork, and data loaders fork all the time. So the training
process never loads gRPC. Over standard input it first sends a file with the daemons' addresses and
the credentials, and then for each call "DAEMON WAIT METHOD" and a socket. On that socket go frames:
MESSAGE for each request and then END; MESSAGE for each response and then END with the status, as
STATUS, its message and its details. Closing the socket cancels the call, and closing standard input
ends the relay.
"""

import contextlib
import json
import os
import socket
import struct
import threading
from multiprocessing.connection import Connection
from typing import Any

MESSAGE = b"m"
END = b"e"
STATUS = struct.Struct("<BI")  # The code, and the length of the message.

_OPTIONS = {
    "grpc.max_receive_message_length": 64 << 20,
    # The daemon is near, so look for it again soon, and never through a proxy.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,
    "grpc.keepalive_time_ms": 30_000,
    "grpc.http2.max_pings_without_data": 0,
}


def _send_responses(call: Any, client: Connection) -> None:
    import grpc

    with contextlib.suppress(OSError):
        with contextlib.suppress(grpc.RpcError):
            for response in call:
                client.send_bytes(MESSAGE + response)
        message = (call.details() or "").encode()
        details = dict(call.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
        client.send_bytes(END + STATUS.pack(call.code().value[0], len(message)) + message + details)


def _serve(channel: Any, wait: bool, method: str, client: Connection) -> None:
    with client, contextlib.suppress(EOFError, OSError):
        requests = [frame[1:] for frame in iter(client.recv_bytes, END)]
        path = f"/kjudge.v1.Dispatch/{method}"
        # On the wire, a unary call is a stream of one.
        if len(requests) == 1:
            call = channel.unary_stream(path)(requests[0], wait_for_ready=wait)
        else:
            call = channel.stream_stream(path)(iter(requests), wait_for_ready=wait)
        sender = threading.Thread(target=_send_responses, args=(call, client))
        sender.start()
        client.poll(None)
        call.cancel()
        sender.join()


def _channel(daemon: dict[str, Any], secrets: dict[str, str], has_others: bool) -> Any:
    import grpc

    options: list[tuple[str, int | str]] = list(_OPTIONS.items())
    if has_others:  # Despite its name, this is how long connecting may take.
        options.append(("grpc.min_reconnect_backoff_ms", 2000))
    if not (secrets and daemon["is_tcp"]):
        return grpc.insecure_channel(daemon["target"], options)
    if daemon["is_localhost"]:
        options.append(("grpc.ssl_target_name_override", "localhost"))
    pems = (secrets.get(name, "").encode() or None for name in ("tls_ca", "tls_key", "tls_cert"))
    credentials = grpc.ssl_channel_credentials(*pems)
    if "token_file" in secrets:
        token = grpc.access_token_call_credentials(secrets["token_file"])
        credentials = grpc.composite_channel_credentials(credentials, token)
    return grpc.secure_channel(daemon["target"], credentials, options)


def _main() -> None:
    # gRPC would log each failed handshake, which the client explains better.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    control = socket.socket(fileno=0)
    with contextlib.suppress(OSError):
        with open(socket.recv_fds(control, 1, 1)[1][0], "rb") as file:
            daemons, secrets = json.load(file)
        channels = [_channel(daemon, secrets, len(daemons) > 1) for daemon in daemons]
        control.send(MESSAGE)
        while (received := socket.recv_fds(control, 256, 1))[0]:
            daemon, wait, method = received[0].decode().split()
            for descriptor in received[1]:
                arguments = (channels[int(daemon)], wait == "1", method, Connection(descriptor))
                threading.Thread(target=_serve, args=arguments).start()
    os._exit(0)


if __name__ == "__main__":
    _main()
