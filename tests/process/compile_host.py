"""Runs each function of compile_cases.py in a fork of one process, which has loaded Inductor.

A new Python takes many seconds to get as far as a compile, and a fork is as fresh as a test needs.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path


class Host:
    def __init__(self, python, directory, env):
        self._directory = directory
        self._numbers = itertools.count()
        env = {name: value for name, value in env.items() if name != "TRITON_INTERPRET"}
        env |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        self._process = subprocess.Popen(
            [python, __file__], stdin=subprocess.PIPE, env=env, text=True
        )

    def start(self, case, env=None, cache=None, **arguments):
        """With an empty cache, unless one is named. The function that it returns waits."""
        from harness import eventually

        folder = self._directory / str(next(self._numbers))
        folder.mkdir()
        env = {
            "TORCHINDUCTOR_CACHE_DIR": str(cache or folder / "cache"),
            "COMPILES": str(folder / "compiles"),
            **(env or {}),
        }
        print(json.dumps([case, arguments, env, str(folder)]), file=self._process.stdin, flush=True)

        def result():
            eventually(lambda: self._process.poll() is not None or (folder / "end").exists(), 600)
            said = (folder / "stderr").read_text()
            assert (folder / "result").exists(), said
            return json.loads((folder / "result").read_text()) | {"said": said}

        return result

    def run(self, case, env=None, cache=None, **arguments):
        return self.start(case, env, cache, **arguments)()

    def stop(self):
        self._process.communicate()


def _run(case, arguments, env, folder):
    import compile_cases

    with open(folder / "stderr", "w") as stderr:
        os.dup2(stderr.fileno(), 2)
    os.environ.update(env)
    try:
        (folder / "result").write_text(json.dumps(compile_cases.run(case, arguments)))
    except BaseException:
        traceback.print_exc()
    sys.stderr.flush()


def _serve():
    import compile_cases

    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        compile_cases.warm_up()
    for line in sys.stdin:
        case, arguments, env, folder = json.loads(line)
        if os.fork() == 0:
            if (child := os.fork()) == 0:
                _run(case, arguments, env, Path(folder))
            else:  # So that a crash is seen too.
                os.waitpid(child, 0)
                Path(folder, "end").touch()
            os._exit(0)


if __name__ == "__main__":
    _serve()
