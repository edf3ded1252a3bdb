"""A small process that makes a client's gRPC calls.

gRPC's threads and locks do not survive fork, and data loaders fork all the time. So the training
process never loads gRPC. For each call it sends a method's name and a socket over standard input.
On that socket go frames: MESSAGE for each request and then END; MESSAGE for each response and then
END with the status. Closing the socket cancels the call, and closing standard input ends the relay.
"""

import contextlib
import os
import socket
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

MESSAGE = b"m"
END = b"e"

_OPTIONS = {
    "grpc.max_receive_message_length": 64 << 20,
    # The daemon is near, so look for it again soon, and never through a proxy.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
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
        client.send_bytes(END + bytes([call.code().value[0]]) + (call.details() or "").encode())


def _serve(channel: Any, method: str, client: Connection) -> None:
    with client, contextlib.suppress(EOFError, OSError):
        requests = [frame[1:] for frame in iter(client.recv_bytes, END)]
        path = f"/kjudge.v1.Dispatch/{method}"
        # On the wire, a unary call is a stream of one.
        if len(requests) == 1:
            call = channel.unary_stream(path)(requests[0], wait_for_ready=True)
        else:
            call = channel.stream_stream(path)(iter(requests), wait_for_ready=True)
        sender = threading.Thread(target=_send_responses, args=(call, client))
        sender.start()
        client.poll(None)
        call.cancel()
        sender.join()


def _main(target: str) -> None:
    import grpc

    channel = grpc.insecure_channel(target, list(_OPTIONS.items()))
    control = socket.socket(fileno=0)
    with contextlib.suppress(OSError):
        control.send(MESSAGE)
        while (received := socket.recv_fds(control, 256, 1))[0]:
            for descriptor in received[1]:
                arguments = (channel, received[0].decode(), Connection(descriptor))
                threading.Thread(target=_serve, args=arguments).start()
    os._exit(0)


if __name__ == "__main__":
    _main(sys.argv[1])
