"""client_vectors_test.cc holds the C++ client to the same file."""

import json
import types

import pytest
import torch
from harness import ROOT

from kjudge._base import hardware
from kjudge._base.problem import Operand, spell_number
from kjudge._judging import elements
from kjudge._judging.compare import Expectation, Mismatch, Tolerance
from kjudge.v1 import types_pb2

VECTORS = json.loads((ROOT / "tests/data/client-vectors.json").read_text())
DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def edited(tensor, edits):
    tensor = tensor.clone()
    for edit in edits:
        part = tensor.view(-1)[slice(*edit["at"])]
        if edit.get("value") == "unwritten":
            elements.poison(part)
        elif "value" in edit:
            part.fill_(float(edit["value"]))
        else:
            part.copy_(part.double() * edit.get("times", 1) + edit.get("plus", 0))
    return tensor


@pytest.mark.parametrize("vector", VECTORS["verdicts"], ids=lambda vector: vector["name"])
def test_verdicts(vector):
    matrix = torch.tensor(VECTORS["matrix"], dtype=torch.float64).to(DTYPES[vector["dtype"]])
    expected = edited(matrix.view(16, 16), vector["reference"])
    tensors = [
        expected,
        edited(expected, vector.get("nudged", [])),
        edited(expected, vector["variant"]),
    ]
    libraries = [tensors] if vector["dtype"] == "bf16" else [tensors, [t.numpy() for t in tensors]]
    for expected, moved, actual in libraries:
        expectation = Expectation({"it": expected}, Tolerance(), 0)
        expectation.note_movement({"it": moved})
        if vector["passes"]:
            assert expectation.compare({"it": actual}) < 0.05
        else:
            with pytest.raises(Mismatch, match=vector.get("excess", "unwritten|NaN")):
                expectation.compare({"it": actual})


def test_spellings():
    for v in VECTORS["operands"]:
        operand = Operand(v["dtype"], tuple(v["shape"]), tuple(v["strides"]), v["offset"])
        assert str(operand.canonical()) == v["word"]
    for vector in VECTORS["numbers"]:
        assert spell_number(vector["number"]) == vector["word"]


@pytest.mark.parametrize("vector", VECTORS["device_classes"], ids=lambda vector: vector["model"])
def test_device_classes(vector, monkeypatch):
    fields = {name: value for name, value in vector.items() if name != "name"}
    device = hardware.Device("", "", types_pb2.DeviceClass(**fields))
    if vector["backend"] == "cuda":
        properties = types.SimpleNamespace(
            name=vector["model"],
            major=int(vector["architecture"][3:-1]),
            minor=int(vector["architecture"][-1]),
            L2_cache_size=vector["cache_bytes"],
            multi_processor_count=vector["multiprocessors"],
        )
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda name: properties)
        monkeypatch.setattr(hardware, "_cuda_driver", lambda: vector["driver"])
        device = hardware.device_named.__wrapped__("cuda:0")
    assert device.class_name == vector["name"]
