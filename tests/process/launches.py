"""Runs commands under `kjudge launch`, as from a checkout."""

import socket
import subprocess
import sys

from harness import BIN, PYTHON_ENV

ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def start(*command, flags=(), env=None, **options):
    """With flags=None, it runs the command plainly."""
    launcher = [] if flags is None else [BIN / "kjudge", "launch", *flags, "--"]
    streams = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        list(map(str, [*launcher, *command])),
        env=PYTHON_ENV | ON_LOOPBACK | (env or {}),
        text=True,
        **streams | options,
    )


def finish(process, status=0):
    """Returns its output and its errors."""
    try:
        output, errors = process.communicate(timeout=400)
    finally:
        process.terminate()
    assert process.returncode == status, errors
    return output, errors


def launch(*command, status=0, **options):
    return finish(start(*command, **options), status)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(ranks, nodes=1, node=0, port=None):
    return [
        *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
        *(f"--nnodes={nodes}", f"--node-rank={node}"),
        *("--master-addr=127.0.0.1", f"--master-port={port or free_port()}"),
    ]
