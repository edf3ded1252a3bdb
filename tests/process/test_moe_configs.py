"""Importing and exporting the fused-MoE configs of vLLM and SGLang."""

import json
from pathlib import Path

import pytest

PLAIN = "E=4,N=1024,device_name=NVIDIA_H200.json"


@pytest.fixture
def bare(daemon):
    return daemon.start("--devices", "none")


def save(path, blocks, **more):
    """`blocks` has the BLOCK_SIZE_M for each count of tokens."""
    table = {tokens: {"BLOCK_SIZE_M": m, "num_warps": 4} for tokens, m in blocks.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(more | table, indent=4) + "\n")
    return path


def winner(daemon, words):
    answer = daemon.json("explain moe.experts", words)
    return answer["candidates"][0]["name"] if "with no time" in answer["decision"] else None


def files_in(folder):
    return {path.relative_to(folder): path.read_text() for path in folder.rglob("*.json")}


def test_configs_become_picks_with_no_time_and_export_as_they_were(bare, tmp_path):
    given = tmp_path / "given"
    fp8 = "E=8,N=256,device_name=AMD_Instinct_MI300X,dtype=fp8_w8a8,block_shape=[128, 128]"
    paths = [
        save(given / PLAIN, {1: 16, 512: 64}, triton_version="3.4.0"),
        save(given / "triton_3_2_0" / PLAIN, {1: 32}),
        save(given / f"{fp8},per_channel_quant=True.json", {1: 128}),
        save(given / f"{fp8},per_channel_quant=True_down.json", {1: 256}),
    ]
    counts = bare.rows("import", *paths)
    assert [(row["imported"], *row["device_classes"]) for row in counts] == [
        (2, "cuda/nvidia-h200/imported"),
        (1, "cuda/nvidia-h200/triton-3.2.0/imported"),
        *[(1, "rocm/amd-instinct-mi300x/imported")] * 2,
    ]
    revision = bare.json("status")["store_revision"]
    assert [row["imported"] for row in bare.rows("import", *paths)] == [0] * 4
    assert bare.json("status")["store_revision"] == revision
    bare.restart()
    quantised = "e=8 n=256 dtype=fp8_w8a8 block_shape=128,128 per_channel_quant=true tokens=1"
    for words, block in {
        "e=4 n=1024 tokens=1 --device-class h200/imported": 16,
        "e=4 n=1024 tokens=512 --device-class h200/imported": 64,
        "e=4 n=1024 tokens=1 --device-class triton-3.2.0": 32,
        f"{quantised} --device-class mi300x": 128,
        f"{quantised} down=true --device-class mi300x": 256,
    }.items():
        assert winner(bare, words) == f"BLOCK_SIZE_M={block},num_warps=4"
    assert bare.json("status")["measurements"] == 0
    assert "-o FOLDER" in bare.cli("export --format moe", status=2).stderr
    bare.cli("export --format moe -o", tmp_path / "exported")
    assert files_in(tmp_path / "exported") == files_in(given)


def test_a_layers_latest_config_replaces_the_one_before(bare, tmp_path):
    old = save(tmp_path / "old" / PLAIN, {1: 16, 2: 16})
    new = save(tmp_path / "new" / PLAIN, {1: 64})
    assert f"the same layer has import:{old}" in bare.cli("import", old, new).stderr
    assert bare.cli("export --format moe").stdout == old.read_text()
    bare.cli("import", new)
    assert winner(bare, "e=4 n=1024 tokens=1") == "BLOCK_SIZE_M=64,num_warps=4"
    assert winner(bare, "e=4 n=1024 tokens=2") is None
    assert bare.cli("export --format moe").stdout == new.read_text()
    bare.cli("forget", Path(f"import:{new}"))
    assert "no MoE configs" in bare.cli("export --format moe", status=1).stderr


def test_a_config_that_cannot_be_read_says_why(bare, tmp_path):
    for path, cause in [
        (save(tmp_path / "copy.json", {1: 16}), "only in its file's name"),
        (save(tmp_path / "a" / PLAIN, {1: 16, "2k": 16}), "'2k': it is not a count of tokens"),
        (save(tmp_path / "b" / PLAIN, {1: 16}, **{"2": 16}), "'2': it has no config"),
    ]:
        assert cause in bare.cli("import", path, status=2).stderr
    assert "line 2: " in bare.cli("import -", input='{"1": {"a": 1},\n}', status=2).stderr
    assert bare.json("status")["store_revision"] == 0
