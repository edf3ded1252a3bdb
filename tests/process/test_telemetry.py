"""Counts of picks: telemetry, misses and the report."""

import html.parser
import os

import numpy as np
import pytest
from harness import ROOT, eventually

import kjudge

SQUARE = "matmul f32:256x256 f32:256x256"


def counts(daemon):
    return [record["count"] for record in daemon.rows("telemetry") if "chosen" in record]


def test_records_are_in_fuels_form(daemon):
    tuned = daemon.start().json("tune", SQUARE, "--threads 1")
    daemon.cli("explain", SQUARE)
    assert daemon.rows("telemetry") == []
    daemon.cli("pin", SQUARE, "blis/gemm-t1")
    for _ in range(3):
        best = daemon.json("pick", SQUARE)["candidates"][0]
    dispatch, miss = daemon.rows("telemetry")
    chosen = {
        "backend": "Cpu",
        "op": "MatMul",
        "dtypes": ["F32"] * 3,
        "kernel_source": "blis",
        "kernel_revision_hash": int(best["impl_id"]["kernel_revision_hash"], 16),
    }
    common = {"schema": 2, "count": 3}
    common["hw"] = {"hardware_sku": daemon.json("devices")["model"], "driver_version": ""}
    candidates = dispatch.pop("candidates")
    assert dispatch == common | {"structure_key": tuned["structure_key"], "chosen": chosen}
    assert miss == common | {"wanted": tuned["structure_key"], "fallback": chosen}
    assert {"impl_id": chosen, "latency_ns": best["total_ns"]} in candidates
    untimed = [c for c in candidates if "latency_ns" not in c]
    assert len(candidates) - len(untimed) == tuned["timed"]


def test_a_cuda_class_has_its_compute_capability(daemon):
    rows = "problem,kernel,latency_us,device_class\nneg f32:8,k,1,cuda/h100/sm_90/132sm/12.4\n"
    daemon.start("--devices", "none").cli("import -", input=rows)
    daemon.cli("pick neg f32:8 --device-class h100")
    assert daemon.rows("telemetry")[0]["hw"]["compute_capability"] == [9, 0]


def test_coarse_leaves_out_candidates_and_off_counts_nothing(daemon):
    daemon.start("--telemetry", "off").cli("pick", SQUARE)
    assert daemon.rows("telemetry") == []
    assert "--telemetry off" in daemon.cli("misses").stderr
    daemon.stop()
    daemon.start("--telemetry", "coarse").cli("pick", SQUARE)
    assert daemon.rows("telemetry")[0].keys() == {
        "schema",
        "structure_key",
        "chosen",
        "count",
        "hw",
    }


@pytest.mark.parametrize("job", ["", "run"])
def test_each_cached_pick_call_and_run_counts_once(daemon, job):
    daemon.start()
    x = np.ones(8, np.float32)
    with kjudge.Client(daemon.address, job=job) as client:
        op = kjudge.Op("team.twice", {"only": lambda x: x * 2}, client=client)
        for _ in range(500):
            client.pick("abs", x)
        for _ in range(70):
            op(x)
        for _ in range(3):
            client.run("neg", x)
    assert sorted(counts(daemon)) == [3, 70, 500]


def test_hits_arrive_while_a_client_lives_and_a_fork_repeats_none(daemon):
    daemon.start()
    with kjudge.Client(daemon.address) as client:
        for _ in range(10):
            client.pick(SQUARE)
        if (child := os.fork()) == 0:
            client.close()
            os._exit(0)
        os.waitpid(child, 0)
        eventually(lambda: counts(daemon) == [10])
    assert counts(daemon) == [10]


def test_counts_outlast_a_restart_and_go_on(daemon):
    daemon.start().cli("pick", SQUARE)
    daemon.restart()
    daemon.cli("pick", SQUARE)
    assert counts(daemon) == [2]


def test_misses_rank_structures_by_time_in_generic_kernels(daemon):
    daemon.start()
    few_rows = "matmul f32:4x512 f32:512x512:T"
    small = "matmul f32:200x200 f32:200x200"
    pins = {SQUARE: "blis/gemm-t1", small: "blis/gemm-t1", few_rows: "simd/few-8-t1"}
    times = {}
    for problem, kernel in pins.items():
        daemon.cli("pin", problem, kernel)
        times[problem] = daemon.json("explain", problem)["candidates"][0]["total_ns"]
    daemon.cli("pick -f -", input="\n".join([SQUARE] * 2 + [small] * 30 + [few_rows] * 999))
    assert [(m["problem"], m["count"], m["total_ns"]) for m in daemon.rows("misses")] == [
        (small, 30, 30 * times[small]),
        (SQUARE, 2, 2 * times[SQUARE]),
    ]
    assert "blis/gemm-t1" in daemon.cli("misses").stdout
    daemon.cli("misses --device-class nowhere", status=1)


class Page(html.parser.HTMLParser):
    def __init__(self, daemon):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        daemon.cli("report -o", daemon.directory / "report.html")
        self.feed((daemon.directory / "report.html").read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data.strip())

    def row(self, first, length):
        return self.texts[self.texts.index(first) :][:length]


def test_the_report_shows_winners_gains_hosts_failures_and_misses(daemon, tmp_path):
    daemon.start("--devices", "none")
    assert "Nothing is measured yet" in " ".join(Page(daemon).texts)
    sample = (ROOT / "tests/data/exchange/timings.csv").read_text()
    for host, times in (("a", ("10.5", "21.25")), ("b", ("10.4", "21.2")), ("c", ("21", "42.5"))):
        rows = sample.replace("10.5", times[0]).replace("21.25", times[1])
        (tmp_path / host).write_text(rows)
        daemon.cli("import", tmp_path / host)
    daemon.cli("pick team.gemm f16:64x512 f16:512x512")
    page = Page(daemon)
    assert "input 1[0] = 64; BLOCK=32,warps=2 wins 1" in page.texts
    assert "input 1[0] = 4096; BLOCK=128,warps=8 wins 1" in page.texts
    gain = 2400.75 / 1234.5
    assert page.row(f"{gain**0.5:.2f}x", 3) == [f"{gain**0.5:.2f}x", f"{gain:.2f}x", "50.0%"]
    assert page.row(f"import:{tmp_path}/c", 7)[5:] == ["2.00x", "outlier: slow"]
    assert page.texts.count("outlier: slow") == 1
    assert page.row("team.gemm split-k", 4)[2:] == ["failed", "1"]
    assert daemon.json("misses")["structure_key"] in page.texts


def test_names_stay_text_in_a_page_that_needs_nothing_else(daemon):
    evil = "</title></svg><script>alert('&')</script><img src=x onerror=y>"
    rows = f"problem,kernel,latency_us\nx.y <b>=1,k,1\nx.y n=<i>,{evil},1\nx.y n=<u>,{evil},inf\n"
    daemon.start("--devices", "none").cli("import - --skip-bad", input=rows)
    daemon.cli("pick x.y n=<i>")
    page = Page(daemon)
    assert evil in page.texts
    assert not page.tags & {"script", "img", "link", "b", "u", "iframe"}
    assert not page.attributes & {"src", "onerror"}
