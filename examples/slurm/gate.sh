#!/usr/bin/env bash
# Runs `perf-gate check` as a Slurm job array, and exits by the merged verdict.
#
#     gate.sh SHARDS [flags of check...]
#
# Start it in a checkout that the nodes share. sbatch takes the partition, the time limit and the
# like from its own variables, such as SBATCH_PARTITION; each task asks for SBATCH_GRES, or one GPU.
set -euo pipefail

if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
    reports=$1 && shift
    exec perf-gate check --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
        --json "$reports/$SLURM_ARRAY_TASK_ID.json" "$@"
fi

shards=${1:?usage: gate.sh SHARDS [flags of check...]} && shift
mkdir -p .perf-gate
reports=$(mktemp -d "$PWD/.perf-gate/slurm.XXXXXX")
echo "The logs and reports go to $reports" >&2

# A task's exit code is not the verdict, and a task that dies leaves a shard absent: merge sees to both.
SBATCH_GRES=${SBATCH_GRES:-gpu:1} sbatch --wait --array="1-$shards" --job-name=perf-gate \
    --output="$reports/%a.log" "$0" "$reports" "$@" >&2 || true
exec perf-gate merge --no-stages --markdown "$reports/report.md" "$reports"/[0-9]*.json
