"""A job's picks, with no daemon."""

import json
import shutil

import numpy as np
import pytest
from harness import ROOT

import kjudge

SUM = "sum f32:6x8 axes=1"


@pytest.fixture
def lock(daemon, ranks):
    """Epoch 0 has `right`, and epoch 2 has `left`. The daemon is stopped."""
    daemon.start()
    rank = ranks.one(1, KJUDGE_JOB="j")
    assert rank.pick() == "right"
    daemon.cli("pin test.double f32:8 left")
    rank.set_epoch(2)
    assert rank.pick() == "left"
    daemon.cli("pin", SUM, "simd/sum-t1")
    path = daemon.directory / "job.lock"
    with kjudge.Client(daemon.address, job="j") as client:
        client.pick("sum", np.ones((6, 8), np.float32), axes=-1)
        daemon.cli("job export j -o", path)
        assert json.loads(client.export_job("j")) == json.loads(path.read_text())
    assert daemon.json("job export j") == json.loads(path.read_text())
    daemon.stop()
    ranks.forget_calls()
    return path


def test_a_lock_file_gives_the_same_picks_with_no_daemon(daemon, ranks, lock):
    rank = ranks.one(0, KJUDGE_LOCK=lock, KJUDGE_JOB="j", KJUDGE_ON_UNREACHABLE="strict")
    for epoch, name in enumerate(["right", "right", "left", "left"]):
        rank.set_epoch(epoch)
        assert rank.ask() | {"hash": 0} == {"name": name, "hash": 0, "warnings": []}
    assert ranks.calls() == []

    x = np.ones((6, 8), np.float32)
    with kjudge.Client(daemon.address, lock=lock) as client:
        assert client.pick("sum", x, axes=-1)[0].name == "simd/sum-t1"
    assert daemon.json("pick", SUM, "--lock", lock)["candidates"][0]["name"] == "simd/sum-t1"
    y, name = daemon.compute("sum", x, flags=f"axes=1 --local --lock {lock}")
    assert (y.tolist(), name) == ([8] * 6, "simd/sum-t1")


def test_a_problem_that_the_file_lacks_takes_the_default_or_raises(daemon, ranks, lock):
    answer = ranks.one(1, KJUDGE_LOCK=lock).ask(9)
    assert answer["name"] == "left"
    assert "has no pick" in answer["warnings"][0]
    answer = ranks.one(1, KJUDGE_LOCK=lock, KJUDGE_ON_UNREACHABLE="strict").ask(9)
    assert "has no pick for test.double f32:9" in answer["message"]
    assert "has no pick" in daemon.cli("pick neg f32:4 --lock", lock, status=1).stderr


def test_a_lock_file_for_other_revisions_or_hardware_is_refused(daemon, ranks, lock):
    edited = ranks.one(0, KJUDGE_LOCK=lock, EDITED="left")
    for size in (8, 9):
        assert (
            "other revisions of test.double: here left has revision" in edited.ask(size)["message"]
        )

    lock.write_text(lock.read_text().replace('"hardware": "cpu/', '"hardware": "cpu/other-'))
    assert "other hardware" in ranks.one(0, KJUDGE_LOCK=lock).ask()["message"]
    assert "other hardware" in daemon.cli("pick", SUM, "--lock", lock, status=1).stderr
    daemon.start()
    with pytest.raises(kjudge.Refused, match="other hardware"):
        kjudge.Client(daemon.address, lock=lock).run("sum", np.ones((6, 8), np.float32), axes=1)
    assert ranks.calls() == []


SAMPLE = ROOT / "tests/data/job-v1.lock"
SAMPLE_CLASS = "cpu/model-1/avx2/1024k"


def test_the_first_formats_sample_is_read(daemon, tmp_path):
    windows = tmp_path / "windows.lock"
    windows.write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    for path in (shutil.copy(SAMPLE, tmp_path), windows):
        row = daemon.json(f"pick {SUM} --device-class {SAMPLE_CLASS} --lock {path}")
        assert row["candidates"][0]["impl_id"]["kernel_revision_hash"] == "fedcba9876543210"
        with pytest.raises(kjudge.Refused, match=SAMPLE_CLASS):
            kjudge.Client(lock=path).pick(SUM)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: b"", "not a whole lock file"),
        (lambda text: b"[]", "not a whole lock file"),
        (lambda text: b"{}", "not a whole lock file"),
        (lambda text: text[:-40], "not a whole lock file"),
        (lambda text: text.decode().encode("utf-16"), "UTF-8"),
        (lambda text: text.replace(b'"kjudge_lock": 1', b'"kjudge_lock": 2'), "newer kjudge"),
        (lambda text: text.replace(b'lock": 1', b'lock": NaN'), "not a whole lock file"),
        (lambda text: text.replace(b'"hardware"', b'"hardwear"'), "lock"),
    ],
)
def test_a_damaged_lock_file_is_refused_by_both_clients(daemon, change, cause):
    path = daemon.directory / "bad.lock"
    path.write_bytes(change(SAMPLE.read_bytes()))
    error = daemon.cli("pick", SUM, "--lock", path, status=2).stderr
    assert cause in error
    assert str(path) in error
    with pytest.raises(kjudge.InvalidArgument, match=cause):
        kjudge.Client(lock=path)
