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
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere

# Ray's default ports and its folder /tmp/ray may be another job's, so the system chooses each port, and the folder is new.
export AUTOSCALER_METRIC_PORT=0 DASHBOARD_METRIC_PORT=0
own=$(mktemp -d "${RAY_TMPDIR:-/tmp}/nprim-XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$own"' EXIT
client_port=$(python3 -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])') # Ray refuses 0 here
mib=${SLURM_MEM_PER_NODE:-$((SLURM_CPUS_PER_TASK * SLURM_MEM_PER_CPU))}
node=(
  --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0
  --memory $(((mib - 512) * 2 ** 20)) --object-store-memory $((256 * 2 ** 20)) --block
)

# This script's node is the head, and keeps a core for the driver.
# Without the file below in its home, Ray's head asks the clouds' metadata addresses where it is running.
echo '{}' >"$own/ray_bootstrap_config.yaml"
PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local} XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} HOME=$own \
  ray start --head --port 0 --ray-client-server-port "$client_port" --include-dashboard=false --temp-dir "$own" \
  --num-cpus $((SLURM_CPUS_PER_TASK - 1)) "${node[@]}" &
until [ -s "$own/ray_current_cluster" ]; do
  kill -0 $! # the job fails here if Ray has
  sleep 1
done
head=$(<"$own/ray_current_cluster")

if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes "$others" --ntasks "$others" --cpus-per-task "$SLURM_CPUS_PER_TASK" --relative 1 --no-kill --kill-on-bad-exit=0 \
    ray start --address "$head" --num-cpus "$SLURM_CPUS_PER_TASK" "${node[@]}" &
fi
nprim bench "$@" --address "$head"
