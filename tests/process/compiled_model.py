"""A Hugging Face model under torch.compile, on each rank of torchrun. It knows nothing of kjudge.

    torchrun --nproc-per-node 2 compiled_model.py FOLDER [--layers N] [--plant]

Each rank has its own Inductor cache in FOLDER, and leaves what it saw in FOLDER/RANK.json.
"""

import argparse
import json
import os
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("--layers", type=int, default=6)
parser.add_argument("--plant", action="store_true", help="make the C++ products quick and wrong")
arguments = parser.parse_args()
rank = os.environ.get("RANK", "0")
os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(arguments.folder.resolve() / f"cache{rank}")

import torch  # noqa: E402
from torch._inductor import autotune_process, config, lowering, utils  # noqa: E402, F401
from torch._inductor.codegen import cpp_gemm_template  # noqa: E402
from transformers import AutoModel  # noqa: E402

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
tried = []
prepare = autotune_process.CppBenchmarkRequest.make_run_fn


def note_and_prepare(request, *inputs, out):
    """Whoever checks or times a C++ choice has to come through here."""
    tried.append(request.hash_key)
    return prepare(request, *inputs, out=out)


autotune_process.CppBenchmarkRequest.make_run_fn = note_and_prepare
if arguments.plant:
    whole = "std::min(std::min(kc + Kc_blocks, k_block_end) * Kr, K);"
    assert whole in cpp_gemm_template.GEMM_TEMPLATE
    cpp_gemm_template.GEMM_TEMPLATE = cpp_gemm_template.GEMM_TEMPLATE.replace(whole, "k_start + 2;")

if "WORLD_SIZE" in os.environ:
    torch.distributed.init_process_group("gloo")
config.freezing = True  # On a CPU, only constant weights have more than one choice.
model = AutoModel.from_pretrained(
    MODEL, num_hidden_layers=arguments.layers, add_pooling_layer=False
)
tokens = torch.randint(1000, 20000, (2, 32), generator=torch.Generator().manual_seed(0))
with torch.no_grad():
    output, code = utils.run_and_get_code(torch.compile(model.eval(), mode="max-autotune"), tokens)
    error = (output[0] - model(tokens)[0]).abs().max()
seen = {
    "tried": tried,
    "templates": "".join(code).count("constexpr int64_t Kr ="),
    "error": float(error),
    "bits": output[0].view(torch.int32).sum().item(),
}
(arguments.folder / f"{rank}.json").write_text(json.dumps(seen))
if "WORLD_SIZE" in os.environ:
    torch.distributed.destroy_process_group()
