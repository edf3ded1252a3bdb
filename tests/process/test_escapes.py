"""Others' text cannot steer a terminal, wherever it is written, and is otherwise left as it is."""

import json
import re

import grpc
import numpy as np
import pytest
from harness import run

import kjudge

HOSTILE = "größe\x1b[2J\x9b2J\x07\r"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def assert_is_text(written):
    assert "größe" in written
    assert not CONTROL.search(written), ascii(written)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_reported_reason_stays_text_in_output_errors_and_the_log(daemon, log_format):
    api = daemon.start_faulty("good", "--log-format", log_format).api()
    kernel = api.Rank(problem={"line": "neg f32:4"}).list.candidates[0].impl_id
    finding = {"impl_id": kernel, "failure": "FAILURE_WRONG", "reason": HOSTILE}
    where = {"device_class": api.ListDevices().devices[0].class_name, "host": api.GetStatus().host}
    api.Report(checks=[finding], **where)

    assert_is_text(daemon.cli("explain neg f32:4").stdout)
    as_json = daemon.cli("explain neg f32:4 --json").stdout
    assert_is_text(as_json)
    assert any(HOSTILE in entry["reason"] for entry in json.loads(as_json)["rejected"])
    np.save(x := daemon.directory / "x.npy", np.ones(4, "f4"))
    assert_is_text(daemon.cli("run neg", x, "--kernel test/good -o", x, status=1).stderr)
    with kjudge.Client(daemon.address) as client, pytest.raises(kjudge.Error) as raised:
        client.run("neg", np.ones(4, "f4"), kernel="test/good")
    assert_is_text(str(raised.value))

    with pytest.raises(grpc.RpcError):
        api.SetBan(op="neg", kernel=HOSTILE + "\nforged")
    assert_is_text(daemon.log())
    assert "\nforged" not in daemon.log()


def test_a_path_or_a_flag_stays_text_in_the_errors_of_every_program(tmp_path):
    path, nowhere = tmp_path / HOSTILE, f"unix:{tmp_path}/none"
    assert_is_text(run("kjudge", "plan", path, "--server", nowhere).stderr)
    assert_is_text(run("kjudge", "status", "--server", nowhere, f"--{HOSTILE}").stderr)
    assert_is_text(run("kjudged", "--config", path).stderr)
    with pytest.raises(kjudge.InvalidArgument) as raised:
        kjudge.Client(nowhere, lock=str(path))
    assert_is_text(str(raised.value))


def test_a_variants_exception_stays_text_in_its_warning(make_op):
    def bad(x):
        raise ValueError(HOSTILE)

    with pytest.warns(kjudge.KjudgeWarning) as warned:
        make_op(reference=lambda x: x + 1, bad=bad)(np.arange(4.0))
    assert_is_text(str(warned[0].message))
