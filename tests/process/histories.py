"""What ranks say that they did, and whether a job's ranks agreed."""

import itertools
import json
from collections import defaultdict, namedtuple

Call = namedtuple("Call", "variant began ended")
Told = namedtuple("Told", "problem evidence began")
# From before the command was given until every daemon had seen it lifted.
Ban = namedtuple("Ban", "variant began ended")


class History:
    """Follows the file that a training_rank.py prints to."""

    def __init__(self, path):
        self.calls = defaultdict(list)  # By the problem's size.
        self.told = {}
        self.not_stored = set()  # Sizes whose timings the daemon said that it could not keep.
        self.steps = 0
        self.finished = False
        self._path, self._read_to = path, 0
        self._size, self._began, self._served = 0, 0.0, True

    def update(self):
        with open(self._path, "rb") as file:
            file.seek(self._read_to)
            whole_lines = [line for line in file if line.endswith(b"\n")]
        self._read_to += sum(map(len, whole_lines))
        for line in whole_lines:
            self._note(**json.loads(line))

    def _note(self, event, size=None, at=None, variant=None, problem=None, evidence=None):
        if event == "began":
            assert self._served, "a call was served by no variant"
            self._size, self._began, self._served = size, at, False
        elif event == "served":
            self.calls[size].append(Call(variant, self._began, at))
            self._served = True
        elif event == "told":
            self.told[size] = Told(problem, evidence, self._began)
        elif event == "not stored":
            self.not_stored.add(self._size)
        self.steps += event == "step"
        self.finished |= event == "finished"


def is_split(ranks, bans):
    """`ranks` has each rank's calls of one problem, in order.

    They may use two variants only if one was banned after the job met the problem and before it
    took up the other, and then no rank may go back.
    """
    calls = list(itertools.chain(*ranks))
    used = {call.variant for call in calls}
    if len(used) != 2:
        return len(used) > 2
    met = min(call.began for call in calls)
    for ban in (ban for ban in bans if ban.variant in used):
        replaced = min(call.ended for call in calls if call.variant != ban.variant)
        moved = [[call.variant != ban.variant for call in rank] for rank in ranks]
        is_between = ban.began <= replaced and met <= ban.ended
        if is_between and all(steps == sorted(steps) for steps in moved):
            return False
    return True
