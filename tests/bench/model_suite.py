"""Times whole Hugging Face models with kjudge.torch.accelerate and without. See docs/benchmarks.md.

It needs transformers, and downloads the models.
"""

import argparse
import copy
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/process"), str(ROOT / "client/python")]

import torch  # noqa: E402
import transformers  # noqa: E402
from harness import BIN, Daemon  # noqa: E402

import kjudge  # noqa: E402

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The history of computing is longer than the history of the machines that we call computers"
NEW_TOKENS = 32


def generation(batch):
    def load(dtype):
        model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=dtype)
        tokens = transformers.AutoTokenizer.from_pretrained(SMOL)(TEXT, return_tensors="pt")
        prompts = torch.cat([tokens.input_ids.roll(row, 1) for row in range(batch)])
        options = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "do_sample": False}
        mask = torch.ones_like(prompts)
        return model, lambda model: lambda: model.generate(prompts, attention_mask=mask, **options)

    return load


def training(dtype):
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", dtype=dtype)
    tokens = torch.randint(model.config.vocab_size, (2, 128))

    def stepper(model):
        optimiser, seeds = torch.optim.SGD(model.parameters(), 1e-3), iter(range(1000))

        def step():
            torch.manual_seed(next(seeds))
            optimiser.zero_grad()
            loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimiser.step()
            return loss.detach()

        return step

    return model.train(), stepper


def classification(name):
    def load(dtype):
        model = transformers.AutoModelForImageClassification.from_pretrained(name, dtype=dtype)
        image = torch.randn(1, 3, 224, 224, dtype=dtype)
        return model, lambda model: torch.no_grad()(lambda: model(image).logits)

    return load


MODELS = {
    "smollm2-1": generation(1),
    "smollm2-8": generation(8),
    "distilgpt2": training,
    "resnet18": classification("microsoft/resnet-18"),
    "vit": classification("google/vit-base-patch16-224"),
}


def timed(step):
    start = time.perf_counter()
    result = step()
    return time.perf_counter() - start, result


def difference(ours, theirs):
    """The share of tokens that differ, or the largest difference over the largest magnitude."""
    if not ours.is_floating_point():
        return float((ours != theirs).float().mean())
    return float((ours.float() - theirs.float()).abs().max() / theirs.float().abs().max())


def compare(plain, stepper, client, flags):
    fast = kjudge.torch.accelerate(copy.deepcopy(plain), client=client, quiet=True)
    models = [copy.deepcopy(plain), fast]  # Both are copies, and so alike in memory.
    for model in models if flags.compile else ():
        model.compile()
    steps = list(map(stepper, models))
    first = [timed(step) for step in steps]
    rounds, stop = [], time.monotonic() + flags.seconds
    while len(rounds) < 3 or time.monotonic() < stop:
        order = (1, 0) if len(rounds) % 2 else (0, 1)
        rounds.append([turn for _, turn in sorted((side, timed(steps[side])) for side in order)])
    if flags.summary:
        print(kjudge.torch.summary(fast), file=sys.stderr)
    baseline = statistics.median(theirs for (theirs, _), _ in rounds)
    speed = statistics.median(theirs / ours for (theirs, _), (ours, _) in rounds)
    return {
        "ours_ns": baseline / speed * 1e9,
        "baseline": "inductor" if flags.compile else "eager",
        "baseline_ns": baseline * 1e9,
        "first_ns": first[1][0] * 1e9,
        "difference": max(difference(ours, theirs) for (_, theirs), (_, ours) in [first, *rounds]),
    }


def show(row, as_json):
    times = f"{row['ours_ns'] / 1e6:9.1f} ms{row['baseline_ns'] / 1e6:9.1f} ms"
    speed = f"speed x{row['baseline_ns'] / row['ours_ns']:.2f}"
    rest = f"first {row['first_ns'] / 1e9:.1f} s  difference {row['difference']:.1e}"
    print(json.dumps(row) if as_json else f"{row['name']:24}{times}  {speed}  {rest}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=" ".join(MODELS))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, torch.get_num_threads()])
    parser.add_argument("--seconds", type=float, default=10, help="of timing, for each row")
    parser.add_argument("--compile", action="store_true", help="both sides, with Inductor")
    parser.add_argument("--summary", action="store_true", help="print each model's picks")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    os.environ["PATH"] = f"{BIN}:{os.environ['PATH']}"
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory(prefix="kjudge-") as directory:
        daemon = Daemon(Path(directory)).start()
        try:
            with kjudge.Client(daemon.address) as client:
                for name, dtype in ((n, d) for n in flags.models for d in flags.dtypes):
                    torch.manual_seed(0)
                    plain, stepper = MODELS[name](DTYPES[dtype])
                    for threads in dict.fromkeys(flags.threads):
                        torch.set_num_threads(threads)
                        row = compare(plain, stepper, client, flags)
                        show({"name": f"{name} {dtype} t{threads}"} | row, flags.json)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
