import os
import re
import signal
import socket
import stat
import subprocess

import grpc
import pytest
from harness import BIN, run


def test_with_no_flags_the_daemon_and_the_cli_find_each_other(daemon):
    home = daemon.directory / "a b%"
    env = {
        "HOME": str(home),
        "XDG_RUNTIME_DIR": str(home),
        "XDG_STATE_HOME": "",
        "KJUDGE_SERVER": "",
    }
    with subprocess.Popen([BIN / "kjudged"], env=os.environ | env) as process:
        status = run("kjudge", "status", "--wait", 60, env=env)
        process.terminate()
    assert (status.returncode, process.returncode) == (0, 0)
    assert (home / ".local/state/kjudge/store.sqlite").exists()


def test_socket_and_store_are_their_owners_alone(daemon):
    daemon.start()
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o600
    assert stat.S_IMODE(daemon.store.stat().st_mode) == 0o600


def test_second_daemon_on_the_same_directory_or_address_refuses_to_start(daemon):
    daemon.start("--listen", "127.0.0.1:0")
    port = re.search(r"listening on (127.0.0.1:\d+)", daemon.log())[1]
    other = daemon.directory / "other"
    for data, address in [(daemon.data, other / "socket"), (other, daemon.address), (other, port)]:
        second = run("kjudged", "--data-dir", data, "--listen", address)
        assert second.returncode == 1
        assert "already in use" in second.stderr
    assert daemon.json("status")["pid"] == daemon.process.pid
    assert run("kjudge", "status", "--server", port).returncode == 0


def test_what_another_program_has_at_the_sockets_path_is_left_alone(daemon):
    flags = ("--data-dir", daemon.data, "--listen", daemon.address)
    daemon.socket.write_text("precious")
    assert "not a socket" in run("kjudged", *flags).stderr
    assert daemon.socket.read_text() == "precious"
    daemon.socket.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(daemon.socket))
        other.listen()
        assert "in use by another program" in run("kjudged", *flags).stderr


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--listen 0.0.0.0:7070", 2, "needs TLS"),
        ("--listen [::]:7070", 2, "needs TLS"),
        ("--listen nonsense", 2, "not an address"),
        ("--listen unix:/tmp/" + "x" * 200, 2, "limit of 107"),
        ("--max-memory lots", 2, "not a size"),
        ("--auto-tune always", 2, "--auto-tune"),
        ("--devices gpu", 2, "has only cpu"),
        ("--worker /nonexistent", 1, "No such file"),
        ("--worker /bin/false", 1, "did not answer as a kjudge worker"),
    ],
)
def test_bad_flags_stop_it_with_the_cause(daemon, flags, status, cause):
    result = run("kjudged", "--data-dir", daemon.data, "--listen", daemon.address, *flags.split())
    assert result.returncode == status
    assert cause in result.stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_shutdown_is_clean_with_streams_open(daemon, how):
    api = daemon.start().api()
    streams = [api.Watch(), api.Tune(problems=[{"line": "matmul f32:2048x2048 f32:2048x2048"}])]
    for stream in streams:
        next(stream)
    daemon.stop(how)
    for stream in streams:
        with pytest.raises(grpc.RpcError) as ended:
            list(stream)
        assert ended.value.code() == grpc.StatusCode.UNAVAILABLE
    assert not daemon.socket.exists()


def test_daemon_links_no_kernel_library_and_the_worker_no_grpc():
    def libraries(program):
        return subprocess.check_output(["ldd", BIN / program], text=True)

    assert not re.search("dnnl|blis|hwy|gomp", libraries("kjudged"))
    assert not re.search("grpc|sqlite", libraries("kjudge-worker"))
