"""Where a daemon listens."""

import os
import socket
from dataclasses import dataclass
from urllib.parse import quote

from kjudge.errors import InvalidArgument, Refused

_LONGEST_SOCKET_PATH = 107


@dataclass(frozen=True)
class Address:
    path: str = ""  # Empty for TCP.
    host: str = ""
    port: int = 0
    written_as_localhost: bool = False  # Then that is the name that a certificate must have.

    @staticmethod
    def parse(text: str) -> "Address":
        if text.startswith("unix:") or ("/" in text and "://" not in text):
            if text != "unix:":
                path = os.path.abspath(text.removeprefix("unix:")).replace("//", "/")
                if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
                    raise InvalidArgument(
                        f"the socket path {path} is above the limit of {_LONGEST_SOCKET_PATH} bytes"
                    )
                return Address(path=path)
        else:
            host, _, port = text.rpartition(":")
            if host and "/" not in host and port.isdecimal() and int(port) < 65536:
                host = host.strip("[]")
                local = host == "localhost"
                return Address("", "127.0.0.1" if local else host, int(port), local)
        raise InvalidArgument(f"{text!r} is not an address such as unix:PATH or 127.0.0.1:7070")

    @staticmethod
    def parse_list(text: str) -> list["Address"]:
        """A comma stays in a path, unless HOST:PORT, "unix:", "/" or "." follows it."""
        items: list[str] = []
        for part in text.split(","):
            after_path = items and (items[-1].startswith("unix:") or "/" in items[-1])
            if after_path and part.strip()[:1] not in ("", "/", ".") and ":" not in part:
                items[-1] += f",{part}"
            else:
                items.append(part)
        if not all(map(str.strip, items)):
            raise InvalidArgument(f"{text!r} has an empty address in it")
        return [Address.parse(item.strip()) for item in items]

    @staticmethod
    def default() -> "Address":
        runtime = os.environ.get("XDG_RUNTIME_DIR", "")
        # A batch job inherits the runtime directory of a login, which its own node does not have.
        usable = os.access(
            runtime if os.path.exists(runtime) else os.path.dirname(runtime), os.W_OK
        )
        directory = f"{runtime}/kjudge" if usable else f"/tmp/kjudge-{os.getuid()}"
        if os.path.lexists(directory) and os.lstat(directory).st_uid != os.getuid():
            raise Refused(
                f"{directory} belongs to another user; name a server, or set XDG_RUNTIME_DIR"
            )
        return Address.parse(f"unix:{directory}/kjudged.sock")

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def certified_name(self) -> str:
        return "localhost" if self.written_as_localhost else self.host

    @property
    def as_written(self) -> str:
        return f"localhost:{self.port}" if self.written_as_localhost else str(self)

    @property
    def grpc_target(self) -> str:
        return f"unix:{quote(os.fsencode(self.path))}" if self.path else str(self)

    @property
    def buffer_socket(self) -> str:
        """The socket of buffers.proto; empty if the daemon can have none."""
        beside = f"{self.path}.buffers"
        return beside if self.path and len(os.fsencode(beside)) <= _LONGEST_SOCKET_PATH else ""

    def is_listening(self) -> bool:
        """Tells a daemon that is gone from one that is there, or frozen, without waiting."""
        try:
            if not self.path:
                socket.create_connection((self.host, self.port), timeout=0.1).close()
                return True
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(0.1)
                probe.connect(self.path)
        except OSError:
            return False
        return True
