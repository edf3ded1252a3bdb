"""Runs on memfds, over the socket beside the gRPC one."""

import fcntl
import mmap
import os
import signal
import socket
import stat
from pathlib import Path

import numpy as np
import pytest
from harness import eventually

from kjudge.v1 import buffers_pb2

SIZE = 65536
LATE = 5000  # Where the test worker's "-late" kernels go wrong.


def memfd(size=SIZE, seals=fcntl.F_SEAL_SHRINK):
    file = open(os.memfd_create("test-buffer", os.MFD_ALLOW_SEALING), "r+b")  # noqa: SIM115
    file.truncate(size)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
    return file


class Link:
    def __init__(self, daemon):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(60)
        self.socket.connect(f"{daemon.socket}.buffers")

    def exchange(self, packet, *files):
        socket.send_fds(self.socket, [packet], [file.fileno() for file in files])
        return buffers_pb2.BufferReply.FromString(self.socket.recv(1 << 17))

    def ask(self, *files, **request):
        return self.exchange(buffers_pb2.BufferRequest(**request).SerializeToString(), *files)

    def share(self, file, size=SIZE):
        reply = self.ask(file, share={"bytes": size})
        assert reply.code == 0, reply.message
        return reply.handle

    def negate(self, source, target, line="neg f32:4", **fields):
        extents = [
            dict(zip(("handle", "offset", "bytes"), e, strict=True)) for e in (source, target)
        ]
        run = {"problem": {"line": line}, "inputs": extents[:1], "outputs": extents[1:]}
        return self.ask(run=run | fields)


@pytest.fixture
def link(serving):
    connected = Link(serving)
    yield connected
    connected.socket.close()
    eventually(lambda: serving.json("status")["reserved_bytes"] == 0)


def floats_in(file):
    return np.frombuffer(mmap.mmap(file.fileno(), SIZE), np.float32)


def test_a_run_reads_and_writes_the_clients_own_memory(serving, link):
    file = memfd()
    values, handle = floats_in(file), link.share(file)
    for start in (1, 5):
        values[:4] = np.arange(start, start + 4)
        reply = link.negate((handle, 0, 16), (handle, 16, 16), "neg f32:4:s=-1:o=3")
        assert reply.kernel.name.startswith("simd/neg"), reply.message
        assert values[4:9].tolist() == [*(-values[3::-1]), 0]
    assert stat.S_IMODE(os.stat(f"{serving.socket}.buffers").st_mode) == 0o600


def test_what_is_not_a_sealed_memfd_of_the_stated_size_is_refused(serving, link, tmp_path):
    (tmp_path / "file").write_bytes(bytes(SIZE))
    with open(tmp_path / "file", "r+b") as ordinary, socket.socket() as other:
        for file, size, cause in [
            (memfd(seals=0), SIZE, "not sealed"),
            (memfd(seals=fcntl.F_SEAL_GROW), SIZE, "not sealed"),
            (memfd(100), SIZE, "short: it has 100 bytes"),
            (memfd(), 0, "1 byte or more"),
            (memfd(), -1, "1 byte or more"),
            (memfd(2 << 30), 2 << 30, "--max-memory"),
            (ordinary, SIZE, "memfd"),
            (other, SIZE, "not a memfd"),
        ]:
            reply = link.ask(file, share={"bytes": size})
            assert (reply.code, reply.handle) == (3, 0)
            assert cause in reply.message
    assert "got 0" in link.ask(share={"bytes": SIZE}).message
    assert "got 2" in link.ask(memfd(), memfd(), share={"bytes": SIZE}).message
    assert serving.json("status")["reserved_bytes"] == 0


def test_bad_extents_are_refused_and_nothing_is_written(link):
    file = memfd()
    values = floats_in(file)
    values[:] = 7
    own = link.share(file)
    again = link.share(file)
    frozen = link.share(memfd(seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE))
    for source, target, cause in [
        ((own, SIZE - 8, 16), (own, 64, 16), "operand 1: 16 bytes at offset 65528 reach outside"),
        ((own, -4, 16), (own, 64, 16), "reach outside"),
        ((own, 2**62, 2**62), (own, 64, 16), "limit"),
        ((own, 0, 12), (own, 64, 16), "needs 16 bytes"),
        ((own, 2, 16), (own, 64, 16), "not aligned"),
        ((own, 0, 16), (own, 64, 12), "the output: the view reaches outside"),
        ((own, 0, 16), (own, 12, 16), "overlaps"),
        ((own, 0, 16), (again, 0, 16), "overlaps"),
        ((own, 0, 16), (frozen, 0, 16), "read-only"),
    ]:
        assert cause in link.negate(source, target).message
    assert "external" in link.negate((own, 0, 16), (own, 64, 16), "a.b f32:4").message
    assert (values == 7).all()
    assert link.negate((frozen, 0, 16), (own, 0, 16)).code == 0


def test_a_handle_is_stale_once_released_and_on_other_connections(serving, link):
    handle = link.share(memfd())
    other = Link(serving)
    assert "stale" in other.negate((handle, 0, 16), (handle, 64, 16)).message
    assert "stale" in other.ask(release=handle).message
    other.socket.close()
    assert link.ask(release=handle).code == 0
    assert "stale" in link.negate((handle, 0, 16), (handle, 64, 16)).message
    assert "stale" in link.ask(release=handle).message


def test_packets_that_are_no_requests_get_an_error_and_the_connection_lives(link):
    assert "not a kjudge.v1.BufferRequest" in link.exchange(b"\xff\xff\xff").message
    assert "limit of 128" in link.exchange(bytes(129 << 10)).message
    assert "newer" in link.exchange(b"\x78\x01").message
    assert link.ask(describe={"line": "sum f32:3x4 axes=0"}).outputs[0].shape == [4]


def test_buffers_are_freed_everywhere_when_their_client_goes(daemon):
    daemon.start()
    link = Link(daemon)
    handle = link.share(memfd())
    assert link.negate((handle, 0, 16), (handle, 64, 16)).code == 0
    worker_maps = Path(f"/proc/{daemon.worker_pid()}/maps")
    assert "test-buffer" in worker_maps.read_text()
    assert daemon.json("status")["reserved_bytes"] == SIZE
    link.socket.close()
    eventually(lambda: "test-buffer" not in worker_maps.read_text())
    assert daemon.json("status")["reserved_bytes"] == 0
    for pid in (daemon.process.pid, daemon.worker_pid()):
        held = [os.path.realpath(file) for file in Path(f"/proc/{pid}/fd").iterdir()]
        assert not any("test-buffer" in path for path in held)


def test_a_handle_outlives_its_worker_and_a_kernel_cannot_write_its_input(daemon):
    # The write is meant to fault, and ASan would report that as a finding of its own.
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":handle_segv=0"
    daemon.start_faulty("clobber-late", env={"ASAN_OPTIONS": sanitizer})
    link, file = Link(daemon), memfd()
    values, handle = floats_in(file), link.share(file)
    assert link.negate((handle, 0, 16), (handle, 64, 16)).code == 0
    os.kill(daemon.worker_pid(), signal.SIGKILL)
    values[:LATE] = 3
    reply = link.negate((handle, 0, 4 * LATE), (handle, 4 * LATE, 4 * LATE), f"neg f32:{LATE}")
    assert reply.kernel.name.startswith("simd/neg"), reply.message
    assert (values[:LATE] == 3).all()
    assert (values[LATE : 2 * LATE] == -3).all()
    assert "test/clobber-late failed" in daemon.log()
