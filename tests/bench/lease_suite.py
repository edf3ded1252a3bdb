"""What EndLease costs the daemon with ten times the variants. See docs/benchmarks.md.

build/venv/bin/python tests/bench/lease_suite.py
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/process"), str(ROOT / "client/python")]

import grpc  # noqa: E402
from harness import Daemon  # noqa: E402

from kjudge.v1 import sharing_pb2  # noqa: E402

SIZES = (1600, 16_000)
REVISIONS = 3  # Each is timed afresh, beside all that the earlier ones stored.
ROUNDS = 5


def kibibytes(daemon, field):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0])


def tune(channel, op, count, revision):
    """Returns the seconds that EndLease took."""
    variants = [{"name": f"v{i}", "revision": revision} for i in range(count)]
    device_class = {"backend": "cuda", "model": "Card"}
    request = sharing_pb2.ChooseRequest(
        problem={"line": f"{op} f32:64"},
        host="node",
        device_uuid="card",
        declaration={"device_class": device_class, "source": "bench", "variants": variants},
    )
    events = channel.unary_stream("/kjudge.v1.Dispatch/Choose")(request.SerializeToString())
    seconds = 0
    for event in map(sharing_pb2.ChooseEvent.FromString, events):
        if event.HasField("lease"):
            results = [
                {"variant": name, "median_ns": 1000 + place, "samples": 9}
                for place, name in enumerate(event.lease.entrants)
            ]
            report = sharing_pb2.EndLeaseRequest(fence=event.lease.fence, results=results)
            start = time.monotonic()
            channel.unary_unary("/kjudge.v1.Dispatch/EndLease")(report.SerializeToString())
            seconds += time.monotonic() - start
    return seconds


def measure(count):
    """The seconds, and the MiB by which the daemon's peak passed its idle memory."""
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder)).start("--devices", "none")
        try:
            with grpc.insecure_channel(daemon.address) as channel:
                tune(channel, "bench.warm_up", 2, 1)
                idle = kibibytes(daemon, "VmRSS")
                seconds = sum(tune(channel, "bench.op", count, r + 1) for r in range(REVISIONS))
            return seconds / REVISIONS, (kibibytes(daemon, "VmHWM") - idle) / 1024
        finally:
            daemon.stop()


def main():
    rounds = [[measure(count) for count in SIZES] for _ in range(ROUNDS)]
    small, large = (
        [statistics.median(column) for column in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    )
    for count, (seconds, mebibytes) in zip(SIZES, (small, large), strict=True):
        print(f"{count:6} variants: {seconds:.3f} s, {mebibytes:.1f} MiB")
    print(f"ratio: {large[0] / small[0]:.1f} in time, {large[1] / small[1]:.1f} in memory")


if __name__ == "__main__":
    main()
