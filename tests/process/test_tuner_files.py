"""Importing PyTorch's TunableOp files and Triton's autotune.json, and exporting the former."""

import csv
import json
from pathlib import Path

import pytest
from harness import ROOT, eventually, names

SAMPLES = ROOT / "tests/data/exchange"
RESULTS = SAMPLES / "tunableop_results0.csv"
VALIDATORS = "".join(RESULTS.read_text().splitlines(keepends=True)[:3])
PUBLIC = sorted((ROOT.parent / "shared/data/tunableop").glob("*/*.csv"))


@pytest.fixture
def bare(daemon):
    return daemon.start("--devices", "none")


def test_rows_become_the_problems_that_pytorchs_caller_had(bare):
    assert bare.json("import", RESULTS)["imported"] == 8
    expected = {
        "matmul f16:8x256 f16:256x512:T": ("Gemm_Hipblaslt_17", 12_500),
        "matmul f32:32x16:T f32:16x48": ("Gemm_Rocblas_-7", 15),
        "matmul bf16:12x128x32 bf16:12x32x64:s=3072,96,1": ("Default", 250_000),
        "linear f16:8x256 f16:256x512:T f16:512": ("Gemm_Hipblaslt_3", 20_000),
        "tunableop.GemmTunableOp_tf32_NN m=8 n=8 k=8": ("Default", 3000),
    }
    for problem, (name, time) in expected.items():
        best = bare.json("pick", problem, "--device-class gfx90a")["candidates"][0]
        assert (best["name"], best["total_ns"], best["evidence"]) == (name, time, "measured")


def test_a_winner_with_no_time_is_still_the_pick(bare):
    bare.cli("import", RESULTS)
    for rows, name in ((16, "Default"), (24, "Gemm_Hipblaslt_9")):
        answer = bare.json(f"explain matmul f16:{rows}x256 f16:256x512:T --device-class gfx90a")
        assert answer["candidates"][0]["name"] == name
        assert answer["candidates"][0]["evidence"] != "measured"
        assert f"import:{RESULTS}" in answer["decision"]


@pytest.mark.parametrize("path", [RESULTS, *PUBLIC], ids=lambda path: path.parent.name)
def test_an_export_is_the_file_that_was_imported(bare, path):
    bare.cli("import", path)
    revision = bare.json("status")["store_revision"]
    assert bare.json("import", path)["imported"] == 0
    assert bare.json("status")["store_revision"] == revision
    bare.restart()
    assert bare.cli("export --format tunableop").stdout == path.read_text()


def test_the_public_samples_were_there_to_be_tested():
    if not PUBLIC:
        pytest.skip("the public TunableOp files are not beside the repository")
    assert all(path.read_text().startswith("Validator,") for path in PUBLIC)


def test_ranks_merge_into_the_fastest_of_each_in_any_order(bare, other_daemon, tmp_path):
    def rows(*results):
        return [f"GemmTunableOp_Half_NN,nn_8_{n}_8,{r}" for n, r in enumerate(results, 1) if r]

    ranks = [rows("A,0.50", "A,inf", "A,0.1", ""), rows("B,0.25", "B,3", "B,0", "B,2")]
    paths = [tmp_path / f"tunableop_results{rank}.csv" for rank in (0, 1)]
    for path, lines in zip(paths, ranks, strict=True):
        path.write_text(VALIDATORS + "\n".join(lines))
    bare.cli("import", *paths)
    other_daemon.start("--devices", "none").cli("import", *reversed(paths))
    merged = VALIDATORS + "\n".join(rows("B,0.25", "B,3", "A,0.1", "B,2")) + "\n"
    for merging in (bare, other_daemon):
        assert merging.cli("export --format tunableop").stdout == merged
    best = bare.json("pick matmul f16:1x8 f16:8x8 --device-class gfx90a")["candidates"][0]
    assert best["name"] == "B"
    bare.cli("forget", Path(f"import:{paths[1]}"))
    paths[0].write_text(paths[0].read_text().replace("0.50", "0.75") + "\n")
    bare.cli("import", paths[0])
    assert bare.cli("export --format tunableop").stdout == paths[0].read_text()


def test_a_winner_with_no_time_replaces_the_one_that_its_file_had(bare, tmp_path):
    path = tmp_path / "results.csv"
    for winner in ("A", "B", "A"):
        path.write_text(f"{VALIDATORS}GemmTunableOp_Half_NN,nn_8_8_8,{winner},0\n")
        bare.cli("import", path)
        answer = bare.json("pick matmul f16:8x8 f16:8x8 --device-class gfx90a")
        assert answer["candidates"][0]["name"] == winner


def test_a_cuda_files_class_has_its_gpu(bare):
    text = "Validator,PT_VERSION,2.14.1\nValidator,CUDA_DEVICE,9.0:NVIDIA H200\n"
    text += "GemmTunableOp_BFloat16_TN,tn_512_16_1024_ld_1024_1024_512,Default,0.01\n"
    (name,) = bare.json("import -", input=text)["device_classes"]
    assert name.startswith("cuda/nvidia-h200/pytorch-2.14.1-")


def test_untuned_rows_may_have_blas_params(bare):
    row = "GemmTunableOp_float_NN,nn_8_16_4,BLAS_PARAMS: - { function: matmul, M: 8, N: 16 }\n"
    assert bare.json("import -", input=row)["imported"] == 1
    assert bare.rows("misses")[0]["problem"] == "matmul f32:16x4 f32:4x8"


def test_a_damaged_first_row_does_not_pass_for_a_title(bare):
    text = "Gemm float,nn_8_8_8\nGemmTunableOp_float_NN,nn_8_16_4\n"
    assert "line 1: " in bare.cli("import -", input=text, status=2).stderr


def test_a_tunableop_export_holds_no_formula(bare, other_daemon):
    text = 'Validator,@A,=1+1\n=TunableOp_x,+p,"""=2""",0.5,BLAS_PARAMS: a,-b\n'
    text += "GemmTunableOp_Half_NN,nn_8_8_8,=cmd(),0.5\n"
    bare.cli("import - --device-class mine", input=text)
    exported = bare.cli("export --format tunableop").stdout
    cells = [cell.strip() for row in csv.reader(exported.splitlines()) for cell in row]
    assert len(cells) == 13
    assert not [cell for cell in cells if cell[0] in "=+-@"]
    other_daemon.start("--devices", "none").cli("import - --device-class mine", input=exported)
    assert other_daemon.cli("export --format tunableop").stdout == exported
    answer = other_daemon.json("pick matmul f16:8x8 f16:8x8 --device-class mine")
    assert names(answer["candidates"]) == ["=cmd()"]


def test_other_validators_are_never_merged(bare):
    newer = RESULTS.read_text().replace("2.9.0", "2.10.0")
    bare.cli("export --format tunableop", status=1)
    bare.cli("import", RESULTS, "--device-class mine")
    refusal = bare.cli("import - --device-class mine", input=newer, status=2).stderr
    assert "PT_VERSION is 2.10.0" in refusal
    joined = bare.cli("import - --skip-bad", input=RESULTS.read_text() + newer, status=2).stderr
    assert "line 12: PT_VERSION" in joined
    bare.cli("import -", input=newer)
    assert "give --device-class" in bare.cli("export --format tunableop", status=2).stderr
    assert bare.cli("export --format tunableop --device-class 2.10.0").stdout == newer


def test_a_spreadsheets_copy_exports_as_pytorch_reads_it(bare):
    clean = "".join(RESULTS.read_text().splitlines(keepends=True)[:-1])
    lines = [line.split(",") for line in clean.splitlines()]
    saved = [";".join([*f[:3], "".join(f[3:]).replace(".", ",")]) for f in lines]
    bare.cli("import -", input="\ufeffResults;;;\r\n" + "\r\n".join(saved))
    assert bare.cli("export --format tunableop").stdout == clean


@pytest.mark.parametrize(
    "row", ["nn_8_8_8", "nn_8_x_8,Default,1", "nn_8_8_8,Default,fast", "nn_8_8_8,Default,0,5"]
)
def test_a_bad_tunableop_row_names_its_line(bare, row):
    text = f"{RESULTS.read_text()}GemmTunableOp_Half_NN,{row}"
    assert "line 12: " in bare.cli("import -", input=text, status=2).stderr
    assert bare.json("status")["store_revision"] == 0


@pytest.mark.quiet
def test_an_untuned_file_is_demand_that_idle_time_meets(daemon):
    daemon.start()
    assert daemon.json("import", SAMPLES / "tunableop_untuned0.csv")["imported"] == 2
    assert daemon.json("import", SAMPLES / "tunableop_untuned0.csv")["imported"] == 0
    assert daemon.json("status")["measurements"] == 0
    assert daemon.rows("misses")[0]["problem"] == "matmul f32:300x100 f32:100x200"
    assert daemon.rows("telemetry") == []
    daemon.stop()
    daemon.start(idle=True)
    eventually(lambda: daemon.json("status")["tuning_runs"] >= 2)
    best = daemon.json("pick matmul f32:8x64 f32:64x96:T")["candidates"][0]
    assert best["evidence"] == "measured"


def test_tritons_cache_gives_each_config_its_median_or_its_failure(bare):
    path = SAMPLES / "add_kernel.autotune.json"
    assert bare.json("import", path, "--device-class l4")["imported"] == 3
    answer = bare.json("pick triton.add_kernel f16:scalar f32:scalar key0=4096 key1=true")
    assert [(c["name"], c["total_ns"]) for c in answer["candidates"]] == [
        ("BLOCK=1024,num_warps=8,num_stages=3", 12_000),
        ("BLOCK=64,num_warps=2,num_stages=3", 31_000),
    ]
    assert names(answer["rejected"]) == ["BLOCK=65536,num_warps=4,num_stages=3"]
    tidied = json.dumps(json.loads(path.read_text(), parse_int=float), sort_keys=True, indent=1)
    (bare.directory / path.name).write_text(tidied)
    assert bare.json("import", bare.directory / path.name, "--device-class l4")["imported"] == 0
    assert "cut short" in bare.cli("import -", input=path.read_text()[:-9], status=2).stderr
    broken = path.read_text().replace("0.012", "NaN")
    assert "config 2: " in bare.cli("import -", input=broken, status=2).stderr
