"""Includes and imports point one way: a folder uses only those before it."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = [
    "kernels/base",
    "kernels/core",
    "kernels/ranking",
    "kernels/runtime",
    "kernels/reference",
    "kernels/judge",
    "kernels/cpu",
    "kernels/cuda",
    "kernels/vulkan",
    "kernels",
    "proto/transport",
    "proto",
]
SERVER = [
    "judge_store",
    "server/base",
    "server/records",
    "server/devices",
    "server/dispatch",
    "server/tuning",
    "server/running",
    "server/sharing",
    "server/formats",
    "server/exchange",
    "server/report",
    "server/daemon",
    "server/access",
    "server/metrics",
    "server/rpc",
    "server",
    "server/worker",
]
CLIENT = [
    "client",
    "client/transport",
    "client/picks",
    "client/buffers",
    "client/calls",
    "client/local",
    "client/cli",
    "client/native",
]
PYTHON = [
    "v1",
    "errors",
    "_base",
    "_transport",
    "_picks",
    "_launch",
    "_startup",
    "_local",
    "_client",
    "_judging",
    "_adapters",
    "triton",
    "torch",
    "__init__",
]
SPEAKS_GRPC = re.compile(r'#include (<grpc|".*(grpc\.pb|grpc_status|grpc_lifetime)\.h")')


def folder_of(path):
    """The innermost listed folder. A new one directly in server/ or client/ has to be listed."""
    parents = [str(parent) for parent in Path(path).parents]
    folder = next(parent for parent in parents if parent in SHARED + SERVER + CLIENT)
    assert folder == parents[0] or folder not in ("kernels", "proto", "server", "client"), path
    return folder


def sources_in(*folders):
    for folder in folders:
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix in (".h", ".cc", ".cu", ".cuh"):
                yield str(path.relative_to(ROOT)), path.read_text()


@pytest.mark.parametrize(
    ("order", "tops"), [(SERVER, ["judge_store", "server"]), (CLIENT, ["client"])]
)
def test_includes_point_one_way(order, tops):
    order, backward = SHARED + order, []
    for path, text in sources_in("kernels", "proto", *tops):
        allowed = order[: order.index(folder_of(path)) + 1]
        ours = re.findall(r'#include "((?:kernels|proto|judge_store|server|client)/[^"]+)"', text)
        backward += [(path, header) for header in ours if folder_of(header) not in allowed]
    assert backward == []


def test_only_the_edge_of_the_server_speaks_grpc():
    sources = sources_in("kernels", "judge_store", "server")
    users = {folder_of(path) for path, text in sources if SPEAKS_GRPC.search(text)}
    assert users == {"server/rpc"}


def test_only_main_and_the_public_headers_are_loose():
    def loose(folder):
        return {path.name for path in (ROOT / folder).iterdir() if path.suffix in (".h", ".cc")}

    assert loose("server") == {"main.cc"}
    assert loose("client") == {"client.h", "device_buffer.h", "query.h", "shared_buffer.h"}


def test_imports_point_one_way():
    package, backward = ROOT / "client/python/kjudge", []
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        allowed = PYTHON[: PYTHON.index(own) + 1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "kjudge":
                used = [f"{node.module}.{name.name}".split(".")[1] for name in node.names]
                backward += [(path.name, name) for name in used if name not in allowed]
    assert backward == []
