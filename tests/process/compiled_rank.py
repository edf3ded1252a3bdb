"""A rank that calls a compiled op on the lengths that it is given, and prints what ran."""

import json
import sys

import torch
from compiled_ops import Backend, added_if_short, multiplied_if_long

import kjudge

op = kjudge.Op("test.compiled", {"add": added_if_short, "mul": multiplied_if_long})
backend = Backend()
compiled = torch.compile(lambda x: op(x.sin()).cos(), backend=backend, fullgraph=True)
ran = {}
for length in sys.argv[1:]:
    compiled(torch.randn(int(length)))
    ran[length] = backend.take()
print(json.dumps(ran))
