"""Trains a small Llama on ten lengths, with plain attention and then with a kjudge.Op.

compiled_llama.py BACKEND whole|checkpointed
"""

import json
import sys

import torch
import transformers
from compiled_ops import Backend
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask
from transformers.models.llama.modeling_llama import eager_attention_forward

import kjudge


def explicit(*args, **kwargs):
    return eager_attention_forward(*args, **kwargs)[0]


def fused(*args, **kwargs):
    return sdpa_attention_forward(*args, **kwargs)[0]


def train(attend, backend, how):
    transformers.AttentionInterface.register("ours", lambda *a, **k: (attend(*a, **k), None))
    transformers.AttentionMaskInterface.register("ours", eager_mask)
    torch.compiler.reset()
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 256}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **counts, attn_implementation="ours")
    model = transformers.LlamaForCausalLM(config).train()
    if how == "checkpointed":
        model.gradient_checkpointing_enable({"use_reentrant": False})
        model.disable_input_require_grads()  # Its hook breaks the graph.
        # A layer sets a variable of the `kernels` package, and puts it back.
        torch._dynamo.config.skip_fwd_side_effects_in_bwd_under_checkpoint = True
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=1), []
    for length in range(20, 30):
        tokens = torch.randint(256, (2, length))
        mask = (torch.arange(length) < torch.tensor([[length], [length - 3]])).long()
        loss = compiled(tokens, mask, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return {"graphs": len(backend.graphs), "losses": losses}


op = kjudge.Op("test.llama_attention", {"explicit": explicit, "fused": fused})
print(json.dumps([train(attend, Backend(sys.argv[1]), sys.argv[2]) for attend in (explicit, op)]))
