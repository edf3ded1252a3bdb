#!/usr/bin/env bash
# Runs a command on every task of a one-node job, with one kjudge daemon. With kjudge on your PATH:
#
#   sbatch --ntasks=8 job.sbatch python train.py
#
# The store is on this node's own disk, since SQLite is not safe on a shared one. What earlier jobs
# measured is imported from $KJUDGE_EXPORTS, on the shared disk, and all of it is exported there again.
#SBATCH --job-name=kjudge
#SBATCH --nodes=1
set -euo pipefail

if (($# == 0)) || ! command -v kjudged >/dev/null; then
  echo "usage, with kjudge's bin folder on PATH: sbatch job.sbatch COMMAND [ARGUMENT...]" >&2
  exit 2
fi
if ((${SLURM_JOB_NUM_NODES:-1} > 1)); then
  echo "this job has $SLURM_JOB_NUM_NODES nodes, but the daemon that job.sbatch starts serves only its own;" \
    "submit with --nodes=1, or run daemons for the cluster (see docs/cluster.md) and use srun directly" >&2
  exit 2
fi
exports=${KJUDGE_EXPORTS:-$HOME/kjudge-exports}
mkdir -p "$exports"
scratch=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/kjudge.XXXXXX")
socket=unix:$scratch/socket
daemon=
imported=()

start_daemon() {
  env -u KJUDGE_STORE kjudged --data-dir "$scratch/store" --listen "$socket" "$@" &
  daemon=$!
  until kjudge status --server "$socket" --wait 1 >/dev/null 2>&1; do
    kill -0 "$daemon" 2>/dev/null || return 1
  done
}

stop_daemon() {
  kill "$daemon" 2>/dev/null || true
  wait "$daemon" || true
}

# A job that ends meanwhile replaces the files that it imported with one of its own, so look again.
import_exports() {
  local file found=true
  local -A tried=()
  shopt -s nullglob
  while $found; do
    found=false
    for file in "$exports"/*.jsonl; do
      [[ -z ${tried[$file]:-} ]] || continue
      tried[$file]=1 found=true
      if kjudge import --server "$socket" "$file"; then imported+=("$file"); fi
    done
  done
}

# Each job writes a file of its own, so jobs that run at once need no lock and lose nothing. The
# daemon starts afresh, because Slurm stops it too when the job is cancelled or out of time.
export_store() {
  local file=$exports/$SLURM_JOB_ID-${scratch##*.}.jsonl
  stop_daemon
  if start_daemon --devices none && kjudge export --server "$socket" >"$file.part" &&
    sync "$file.part" && mv "$file.part" "$file"; then
    rm -f "${imported[@]}"
  else
    rm -f "$file.part"
    echo "this job's measurements could not be exported to $exports" >&2
  fi
}

trap 'stop_daemon; rm -rf "$scratch"' EXIT
start_daemon
import_exports
trap 'trap "" TERM; export_store; stop_daemon; rm -rf "$scratch"' EXIT
trap 'exit 143' TERM

export KJUDGE_SERVER=$socket KJUDGE_JOB=${KJUDGE_JOB:-slurm-$SLURM_JOB_ID}
# In the background, since bash handles no signal while it waits for a command in the foreground.
# Some releases of Slurm do not pass --cpus-per-task from sbatch to srun.
srun ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} "$@" &
wait $!
