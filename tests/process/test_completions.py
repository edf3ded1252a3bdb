"""The generated completions, in real shells, against what --help lists."""

import os
import pty
import re
import select
import shlex
import subprocess

import pytest
from harness import BIN, ROOT, run
from installed import call, needs

BASH = """
for file in "$1"/bash-completion/completions/*; do source "$file"; done
for line in "${@:2}"; do
  read -ra COMP_WORDS <<<"$line"
  [[ $line != *' ' ]] || COMP_WORDS+=('')
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
  "_${COMP_WORDS[0]}"
  echo "${COMPREPLY[*]}"
done
"""
FISH = """
set fish_complete_path
for file in $argv[1]/fish/vendor_completions.d/*; source $file; end
for line in $argv[2..]; echo (complete -C $line | string replace -r '\\t.*' ''); end
"""
SHELLS = {
    "bash": ["bash", "-c", BASH, "bash"],
    "fish": ["fish", "--no-config", "-c", FISH],
}


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    folder = tmp_path_factory.mktemp("share")
    call(ROOT / "deploy/completions/generate", folder, BIN / "kjudge", BIN / "kjudged")
    return folder


@pytest.fixture(scope="module")
def expected():
    """What should be offered after each partly typed line."""
    offers = {"kjudged --auto-tune ": {"idle", "all", "off"}}
    offers["kjudge --server pick job "] = {"list", "show", "export", "delete", "repick"}
    pending = ["kjudge", "kjudged"]
    for command in pending:
        text = run(*command.split(), "--help").stdout.partition("\nExample")[0]
        flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE)
        offers[f"{command} --"] = set(flags)
        if names := re.findall(r"^  (\w\S*)", text.partition("Subcommands:")[2], re.MULTILINE):
            offers[f"{command} "] = set(names)
            pending += [f"{command} {name}" for name in names]
    assert "--budget" in offers["kjudge tune --"]
    return offers


@pytest.mark.parametrize("shell", ["bash", pytest.param("fish", marks=needs("fish"))])
def test_every_command_and_flag_is_offered(share, expected, shell):
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(share)}
    printed = call(*SHELLS[shell], share, *expected, env=env).stdout.splitlines()
    assert dict(zip(expected, (set(line.split()) for line in printed), strict=True)) == expected


def type_into(shell, keys, folder):
    """Types each line and waits for its answer. Returns all that the shell showed."""
    keyboard, terminal = pty.openpty()
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "dumb"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    shown = ""
    with subprocess.Popen(["setsid", "--ctty", *shell], cwd=folder, env=env, **streams) as process:
        try:
            for line, answer in keys:
                os.write(keyboard, line.encode())
                while not re.search(answer, shown):
                    assert select.select([keyboard], [], [], 30)[0], shown
                    shown += os.read(keyboard, 4096).decode()
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    return shown


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=needs("zsh"))])
def test_tab_completes_commands_flags_and_files(share, tmp_path, shell):
    (tmp_path / "workload.txt").touch()
    folder = shlex.quote(str(share))
    command, setup = {
        "bash": (["bash", "--norc", "-i"], f". {folder}/bash-completion/completions/kjudge"),
        "zsh": (
            ["zsh", "-f", "-i"],
            f"fpath+={folder}/zsh/vendor-completions; autoload compinit; compinit -uD",
        ),
    }[shell]
    setup += '; kjudge() { echo "<<$*>>"; }; PS1=ready$((6 * 7))\n'
    keys = [(setup, "ready42"), ("kjudge --js\texpl\t--det\t-f work\t\n", "<<--json.*>>")]
    assert "<<--json explain --deterministic -f workload.txt>>" in type_into(
        command, keys, tmp_path
    )


def test_actions_are_offered_and_then_their_commands_flags(share):
    lines = ["kjudge certs ", "kjudge certs renew ", "kjudge certs add pki alice --role "]
    printed = call(*SHELLS["bash"], share, *lines).stdout.splitlines()
    assert printed == ["init add renew", "", "read write admin"]
