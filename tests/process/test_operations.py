"""Metrics, logs and the config file."""

import http.client
import json
import os
import re
import signal
import socket
import ssl
import time
from contextlib import ExitStack, closing, suppress

import pytest
from harness import BIN, ROOT, eventually, run
from secured import Secured, certs


def test_metrics_follow_latency_evidence_queues_the_store_and_workers(daemon):
    api = daemon.start("--metrics", "127.0.0.1:0").api()
    for _ in range(3):
        api.Rank(problem={"line": "neg f32:64"})
    daemon.cli("tune neg f32:64")
    daemon.cli("pick neg f32:64")
    daemon.cli("job delete nothing", status=1)
    watch = api.Watch()
    next(watch)
    metrics = daemon.metrics()
    assert metrics['kjudge_rpc_duration_seconds_count{rpc="Rank"}'] == 3
    assert 0 < metrics['kjudge_rpc_duration_seconds_sum{rpc="Rank"}'] < 10
    assert metrics['kjudge_rpc_errors_total{code="NOT_FOUND",rpc="DeleteJob"}'] == 1
    assert metrics['kjudge_picks_total{evidence="estimated"}'] == 3
    assert metrics['kjudge_picks_total{evidence="measured"}'] == 1
    assert metrics['kjudge_queue_depth{queue="watches"}'] == 1
    assert metrics["kjudge_measurements"] == daemon.json("status")["measurements"] > 0
    assert (metrics["kjudge_store_up"], metrics["kjudge_tuning_runs_total"]) == (1, 1)
    assert metrics["kjudge_store_lag_seconds"] < 10
    page = (ROOT / "docs/operations.md").read_text()
    for name in metrics:
        family = re.sub(r"(_bucket|_sum|_count)?({.*)?$", "", name)
        assert not name.startswith("kjudge_") or f"`{family}`" in page

    restarts = 'kjudge_worker_restarts_total{device="cpu"}'
    os.kill(daemon.worker_pid(), signal.SIGKILL)
    daemon.negate(8)
    assert daemon.metrics()[restarts] == metrics[restarts] + 1
    watch.cancel()
    eventually(lambda: daemon.metrics()['kjudge_queue_depth{queue="watches"}'] == 0)


def test_metrics_beyond_loopback_need_tls_and_a_token(daemon):
    secured = Secured(daemon).start("--metrics", "0.0.0.0:0", "--devices", "none")
    context = ssl.create_default_context(cafile=secured.pki / "ca.crt")

    def get(token):
        connection = http.client.HTTPSConnection(
            "127.0.0.1", daemon.metrics_port(), context=context
        )
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        answer = response.status, response.read().decode()
        connection.close()
        return answer

    secured.cli("reader", "ban neg x", status=1)
    assert get("kjt_wrong")[0] == get("")[0] == 401
    assert 'kjudge_refusals_total{reason="role"} 1' in get(secured.token("reader"))[1]
    certs("add", secured.pki, "prometheus", "--role", "read", "--token")
    certs("renew", secured.pki)
    secured.revoke("reader")
    secured.reload()
    served = ssl.get_server_certificate(("127.0.0.1", daemon.metrics_port()))
    assert served == (secured.own / "daemon.crt").read_text()
    assert (get(secured.token("prometheus"))[0], get(secured.token("reader"))[0]) == (200, 401)


def test_metrics_outlast_silent_and_malformed_requests_and_their_port_is_not_shared(daemon):
    daemon.start("--metrics", "127.0.0.1:0", "--devices", "none")
    address = ("127.0.0.1", daemon.metrics_port())
    with socket.create_connection(address):
        for request in (b"\r\n\r\n", b"GET / HTTP/1.1\r\n\r\n", b"\xff\0 \r\n\r\n"):
            with socket.create_connection(address) as link:
                link.sendall(request)
                assert link.recv(100).startswith(b"HTTP/1.1 404")
        assert daemon.metrics()["kjudge_store_up"] == 1
    other = daemon.directory / "other"
    flags = ["--data-dir", other, "--listen", other / "socket", "--devices", "none"]
    second = run("kjudged", *flags, "--metrics", f"127.0.0.1:{address[1]}")
    assert (second.returncode, "already in use" in second.stderr) == (1, True), second.stderr


@pytest.mark.parametrize("sent", [b"", b"\x16\x03\x01", b"GET /metrics HTTP/1.1\r\n"])
@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_idle_sockets_stall_neither_a_scrape_nor_a_shutdown(daemon, host, sent):
    secured = Secured(daemon).start("--metrics", f"{host}:0", "--devices", "none")
    address = ("127.0.0.1", daemon.metrics_port())
    context = ssl.create_default_context(cafile=secured.pki / "ca.crt")
    headers = {"Authorization": f"Bearer {secured.token('reader')}"}
    with ExitStack() as idle:
        for count in (16, 500):
            for _ in range(count):
                idle.enter_context(socket.create_connection(address)).sendall(sent)
            # Less than the three seconds after which a connection is dropped.
            if host == "127.0.0.1":
                scraper = http.client.HTTPConnection(*address, timeout=2.5)
            else:
                scraper = http.client.HTTPSConnection(*address, timeout=2.5, context=context)
            with closing(scraper):
                scraper.request("GET", "/metrics", headers=headers)
                assert b"kjudge_store_up 1" in scraper.getresponse().read()
        idle.enter_context(socket.create_connection(address)).sendall(sent)
        began = time.monotonic()
        daemon.stop()
        assert time.monotonic() - began < 2.5


def test_a_request_for_metrics_is_bounded_in_time_and_size_and_gets_the_whole_page(daemon):
    daemon.start("--metrics", "127.0.0.1:0", "--devices", "none")
    address = ("127.0.0.1", daemon.metrics_port())

    def answer_to(headers):
        with socket.create_connection(address) as link, link.makefile("rb") as reply:
            link.sendall(b"GET /metrics?a=b HTTP/1.1\r\n" + headers + b"\r\n\r\n")
            with suppress(ConnectionResetError):
                return reply.read()
        return b""

    whole = answer_to(b"Range: bytes=900000-900001\r\nAccept-Encoding: br, gzip")
    assert whole.startswith(b"HTTP/1.1 200")
    assert b"kjudge_store_up 1" in whole
    assert b"kjudge_store_up" not in answer_to(b"Padding: 0123456789\r\n" * 1000 + b"Last: 1")
    with socket.create_connection(address) as slow, pytest.raises(ConnectionError):
        eventually(lambda: slow.sendall(b"G"))


def test_every_json_log_line_is_an_object_and_an_admin_action_has_fields(daemon):
    secured = Secured(daemon).start("--log-format", "json")
    secured.cli("admin", 'job delete a"b\\c', status=1)
    secured.cli("reader", "job delete a", status=1)
    daemon.stop()
    entries = [json.loads(line) for line in daemon.log().splitlines()]
    assert all(re.fullmatch(r"\d{4}-[\d-]+T[\d:.]+Z", entry["time"]) for entry in entries)
    (action,) = [entry for entry in entries if entry.get("event") == "admin"]
    assert (action["caller"], action["rpc"]) == ("admin", "DeleteJob")
    assert action["request"] == r'name: "a\"b\\c"'
    (refusal,) = [entry for entry in entries if "refused" in entry["message"]]
    assert (refusal["level"], "client reader" in refusal["message"]) == ("warning", True)
    failed = run("kjudged", "--log-format", "json", "--max-memory", "lots")
    assert json.loads(failed.stderr)["level"] == "error"


def test_a_config_file_sets_what_no_flag_does(daemon):
    config = daemon.directory / "kjudged.conf"
    config.write_bytes(
        b'\xef\xbb\xbf# A comment.\r\n\r\nmax_memory = "3M"  # Another.\r\n'
        b"log-format=json\r\ndata-dir = elsewhere\r\n"
    )
    status = daemon.start("--config", config, "--devices", "none").json("status")
    assert (status["max_memory_bytes"], status["store"]) == (3 << 20, str(daemon.store))
    assert daemon.log().startswith('{"time"')


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a#b=c  # A comment.", "a#b=c"),
        ("a, b and c", "a, b and c"),
        ('"a # b, c"# A comment.', "a # b, c"),
        ("'a \"b\" \\c'", 'a "b" \\c'),
        ("[a]b", "[a]b"),
        ("\u00a0a\u00a0", "a"),
        ("[ 'a, b' , ]", "a, b"),
        ("2\u00d73\u00a04", "2\u00d73\u00a04"),
    ],
)
def test_a_config_file_keeps_every_character_inside_a_value(daemon, written, meant):
    config = daemon.directory / "kjudged.conf"
    config.write_text(f"worker = {written}\n", encoding="utf-8")
    (daemon.directory / meant).symlink_to(BIN / "kjudge-worker")
    daemon.start("--config", config).negate(8)


@pytest.mark.parametrize("last", ["[::]:0", '[unix:c, "[::]:0"]', "[[::1]:0,[::]:0 ,]"])
def test_a_config_file_may_list_and_repeat_listen(daemon, last):
    config = daemon.directory / "conf"
    config.write_text(f'listen = [unix:a , "unix:b"]\nlisten = [::1]:0\rlisten = {last}')
    refusal = run("kjudged", "--config", config, "--data-dir", daemon.data).stderr
    assert "conf:3: refusing to listen on [::]:0: " in refusal


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stor = postgresql://u:hunter2@127.0.0.1/d", "conf:1: unknown key 'stor' (did you mean"),
        ("\npassword = hunter2", "conf:2: unknown key 'password'"),
        ("postgresql://u:hunter2@127.0.0.1/d?a=b", "conf:1: expected KEY = VALUE"),
        ('store = "postgresql://u:hunter2@127.0.0.1/d', "the quote is not closed"),
        ("max-memory = postgresql://u:hunter2@127.0.0.1/d", "conf:1: max-memory"),
        ('listen = ["unix:a", "hunter2]', "conf:1: the quote is not closed"),
        ('store = "postgresql://u"hunter2', "conf:1: there is text after the closing quote"),
        ("# A comment.\r\n\r\nstore = # hunter2", "conf:3: the value is empty"),
        ("listen = []", "conf:1: the value is empty"),
        ("[hunter2]", "conf:1: expected KEY = VALUE"),
        ("auto-tune = hunter2", "auto-tune must be one of"),
        ("job-ttl = 1\njob-ttl = 2", "takes one value, and has one at"),
        ("metrics = 0.0.0.0:0", "conf:1: metrics: refusing to listen"),
    ],
)
def test_a_bad_config_file_stops_the_daemon_with_the_place_and_no_secret(daemon, text, cause):
    (daemon.directory / "conf").write_text(text)
    flags = ["--data-dir", daemon.data, "--listen", daemon.address]
    result = run("kjudged", *flags, "--config", daemon.directory / "conf")
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert "hunter2" not in result.stderr
