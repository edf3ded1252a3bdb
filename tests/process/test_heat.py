"""How variants are sampled and compared, on made-up times."""

import itertools

from kjudge._judging.timing import Heat, Sample


def run(sample_of, first_calls, clock=lambda: 0):
    heat, counts = Heat(first_calls), dict.fromkeys(first_calls, 0)
    for name in heat.schedule(clock):
        heat.add(name, sample_of(name, counts[name]))
        counts[name] += 1
    return {name: heat.timing_of(name) for name in first_calls}


def test_clean_samples_are_never_ranked_against_anothers_contended_ones():
    def sample(name, number):
        lucky = name == "slow" and number == 4
        return Sample(300, False) if lucky else Sample({"slow": 600, "fast": 400}[name], True)

    timings = run(sample, {"slow": None, "fast": None})
    assert [(t.median_ns, t.contended) for t in timings.values()] == [(600, True), (400, True)]


def test_a_loser_is_sampled_until_it_has_a_clean_sample():
    timings = run(
        lambda name, n: Sample(100) if name == "a" else Sample(900, n < 5), {"a": None, "b": None}
    )
    assert [(t.samples, t.contended) for t in timings.values()] == [(15, False), (1, False)]


def test_the_first_variant_is_sampled_however_late_it_is():
    assert list(Heat({"anchor": None, "b": None}).schedule(itertools.count().__next__, 0)) == [
        "anchor"
    ]


def test_a_first_call_stands_in_when_the_time_runs_out():
    clock = itertools.count(0, 3)
    timings = run(lambda *_: Sample(100), {"a": Sample(150), "b": Sample(70)}, lambda: next(clock))
    assert [(t.median_ns, t.samples) for t in timings.values()] == [(100, 1), (70, 1)]
