#!/usr/bin/env bash
# A campaign on Slurm. With `nprim` on the PATH of every node:
#   sbatch campaign.sbatch CAMPAIGN.toml --out DIR
# A job that is pre-empted is queued again, and resumes.
#SBATCH --job-name=nprim
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=3G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --no-kill
set -euo pipefail

# Other users can reach these nodes, so Ray wants a token.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
port=$((20000 + SLURM_JOB_ID % 10000))
head="$(hostname):$port"
memory=(--memory $((SLURM_CPUS_PER_TASK * SLURM_MEM_PER_CPU * 2 ** 20 - 2 ** 30)) --object-store-memory $((2 ** 30)))

# This script's node is the head, and keeps a core for the driver. Slurm ends every process when the script does.
ray start --head --port "$port" --num-cpus $((SLURM_CPUS_PER_TASK - 1)) "${memory[@]}" --include-dashboard=false
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes "$others" --ntasks "$others" --cpus-per-task "$SLURM_CPUS_PER_TASK" --relative 1 --no-kill --kill-on-bad-exit=0 \
    ray start --address "$head" --num-cpus "$SLURM_CPUS_PER_TASK" "${memory[@]}" --block &
fi
nprim bench "$@" --address "$head"
