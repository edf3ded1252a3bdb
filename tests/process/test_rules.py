"""`kjudge rules`, the undoing of each rule, and the jobs that a rule does not move."""

import json
import os
import pwd
import re
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from harness import BIN, ROOT

import kjudge

PROBLEM = "team.scan f32:8"
ME = f"{pwd.getpwuid(os.geteuid()).pw_name}@{socket.gethostname()}"


def declare(daemon, *names):
    """Imports times for PROBLEM, by which the first name wins."""
    rows = (f'{PROBLEM},"{name}",{time_us}\n' for time_us, name in enumerate(names, 1))
    table = "problem,kernel,latency_us\n" + "".join(rows)
    daemon.cli("import - --device-class test-gpu", input=table)


def paste(daemon, command):
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "KJUDGE_SERVER": daemon.address}
    result = subprocess.run(
        ["bash", "-c", command], env=env, cwd=daemon.directory, capture_output=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, b""), command


def undo_one_by_one(daemon):
    while rules := daemon.rows("rules"):
        paste(daemon, rules[0]["undo"])
        assert len(daemon.rows("rules")) < len(rules)


def test_rules_say_who_when_and_why_and_survive_a_kill_and_an_export(daemon, other_daemon):
    began = int(time.time())
    daemon.start_faulty("wrong").negate(8)
    daemon.cli("pin neg f32:8 simd/neg-t1 --reason", Path("slow on Jörg's nodes"))
    daemon.cli("ban relu simd/relu-t1")
    pin, ban, quarantine = rules = daemon.rows("rules")
    assert [(r["rule"], r["op"], r["problem"], r["name"], r["who"]) for r in rules] == [
        ("pin", "neg", "neg f32:8", "simd/neg-t1", ME),
        ("ban", "relu", None, "simd/relu-t1", ME),
        ("quarantine", "neg", None, "test/wrong", socket.gethostname()),
    ]
    assert (pin["reason"], ban["reason"]) == ("slow on Jörg's nodes", None)
    assert "wrong result" in quarantine["reason"]
    for rule in rules:
        assert began - 1 <= rule["unix_seconds"] <= time.time()
        assert rule["when"] == time.strftime("%FT%TZ", time.gmtime(rule["unix_seconds"]))
        assert not rule["authenticated"]
    assert daemon.rows("rules Relu") == [ban]
    assert re.split("  +", daemon.cli("rules").stdout.splitlines()[1]) == [
        *("pin", "neg f32:8", "simd/neg-t1", ME, pin["when"], pin["reason"]),
        "kjudge unpin neg f32:8",
    ]

    daemon.restart(signal.SIGKILL)
    assert daemon.rows("rules") == rules
    other_daemon.start("--devices", "none").cli("import -", input=daemon.cli("export").stdout)
    assert other_daemon.rows("rules") == rules
    undo_one_by_one(other_daemon)
    undo_one_by_one(daemon)
    assert daemon.json("pick neg f32:8")["candidates"][0]["name"] == "test/wrong"


def test_a_caller_with_credentials_is_recorded_under_their_name(secured):
    secured.api("admin").SetBan(op="neg", kernel="simd/neg-t1", who="another@host")
    rule = json.loads(secured.cli("reader", "rules --json").stdout)
    assert (rule["who"], rule["authenticated"]) == ("admin", True)


def test_the_python_client_gives_its_user_and_a_reason(daemon):
    declare(daemon.start("--devices", "none"), "a", "b")
    with kjudge.Client(daemon.address) as client:
        client.pin(PROBLEM, "b", reason="same bits as last week")
        client.ban("team.scan", "a", reason="two\nlines \x1b[2J")
        for reason in ("x" * 4097, "\udcff", None):
            with pytest.raises(kjudge.InvalidArgument, match="the reason"):
                client.ban("team.scan", "b", reason=reason)
    assert [(rule["who"], rule["reason"]) for rule in daemon.rows("rules")] == [
        (ME, "same bits as last week"),
        (ME, "two\nlines \x1b[2J"),
    ]
    table = daemon.cli("rules").stdout
    assert len(table.splitlines()) == 3
    assert "\x1b" not in table
    assert "not UTF-8" in daemon.cli("ban team.scan b --reason \udcff", status=2).stderr


def test_rules_of_format_3_have_no_origin_and_an_import_lends_them_none(daemon):
    daemon.data.mkdir(mode=0o700)
    with closing(sqlite3.connect(daemon.store)) as store:
        store.executescript((ROOT / "tests/data/store-v3.sql").read_text())
    daemon.start("--devices", "none")
    rules = daemon.rows("rules")
    assert [(r["rule"], r["name"], r["who"], r["when"], r["reason"]) for r in rules] == [
        ("pin", "simd/neg-t2", None, None, None),
        ("ban", "simd/neg-t2", None, None, None),
        ("quarantine", "simd/neg-t2", "node-1", None, "crashed"),
    ]
    daemon.cli("import", ROOT / "tests/data/export-v4.jsonl")
    assert daemon.rows("rules") == rules
    undo_one_by_one(daemon)


def test_rules_can_be_undone_after_their_kernels_catalogues_are_gone(daemon):
    header, *records, _ = (ROOT / "tests/data/export-v4.jsonl").read_text().splitlines()
    kept = [line for line in records if json.loads(line)["type"] in ("pin", "ban", "quarantine")]
    export = "\n".join([header, *kept, '{"records":3}'])
    daemon.start("--devices", "none").cli("import -", input=export)
    quarantine = daemon.rows("rules")[2]
    assert (quarantine["name"], quarantine["undo"]) == (None, "kjudge unban neg fedcba9876543210")
    undo_one_by_one(daemon)


def test_an_undo_command_keeps_any_name_as_text(daemon):
    names = ["BLOCK=64 warps=4", "it's $(touch hit)", "-x", "*", "[a,b]", "größer"]
    declare(daemon.start("--devices", "none"), *names)
    for name in names:
        daemon.api().SetBan(op="team.scan", kernel=name)
    assert len(daemon.rows("rules")) == len(names)
    undo_one_by_one(daemon)
    assert not (daemon.directory / "hit").exists()


def test_lifting_a_rule_that_is_not_there_says_so(daemon):
    declare(daemon.start("--devices", "none"), "a", "b")
    daemon.cli("pin", PROBLEM, "b")
    assert "team.scan f32:9 had no pin" in daemon.cli("unpin team.scan f32:9").stderr
    assert "b had no ban" in daemon.cli("unban team.scan b").stderr
    assert daemon.json("rules")["problem"] == PROBLEM


def test_pin_unpin_and_forced_tuning_name_the_jobs_that_keep_their_pick(daemon, ranks):
    problem = "test.double f32:8"
    daemon.start()
    member = ranks.one(0, KJUDGE_JOB="run 42")
    assert member.pick() == "left"
    member.set_epoch(3)
    assert member.pick() == "left"
    assert ranks.one(0, KJUDGE_JOB="elsewhere").ask(9)["name"]

    repick = f"kjudge job repick 'run 42' {problem}"
    kept = {"job": "run 42", "epoch": 3, "name": "left", "replace": repick}
    assert daemon.json("pin", problem, "left")["jobs"] == []
    assert daemon.json("pin", problem, "right")["jobs"] == [kept | {"replace": f"{repick} right"}]
    assert daemon.json("unpin", problem)["jobs"] == [kept]
    assert "jobs" not in daemon.json("tune", problem)
    paste(daemon, f"{repick} right")
    assert daemon.json("tune --force", problem)["jobs"] == [kept]
    for command in (f"pin {problem} right", f"unpin {problem}", f"tune --force {problem}"):
        told = f"job run 42 keeps left in epoch 3; to replace it: {repick}"
        assert told in daemon.cli(command).stdout

    daemon.cli("ban test.double left")
    assert daemon.json("pin", problem, "right")["jobs"] == []
