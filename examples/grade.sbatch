#!/usr/bin/env bash
# A sweep as a Slurm array, a shard a task. Its arguments go on to `mnisttrain sweep`:
#
#   sbatch --array=1-8 --wait grade.sbatch --gemm handins/,blocked --data mnist --out grades
#   mnisttrain report grades
#
# Runs that are done are not repeated, so failed tasks can be sent again, as with --array=3,7. Slurm
# does not tell a task its place in such a list, so the first of them then does all that is left.
#
# For CUDA kernels, add --gpus=1 before the script's name. Tasks that share a node's caches disturb
# each other's times, which --exclusive prevents.
#SBATCH --job-name=mnisttrain
#SBATCH --array=1-4
#SBATCH --cpus-per-task=2
#SBATCH --time=30
shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))/$SLURM_ARRAY_TASK_COUNT
if ((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN >= SLURM_ARRAY_TASK_COUNT)); then
  ((SLURM_ARRAY_TASK_ID == SLURM_ARRAY_TASK_MIN)) || exit 0
  shard=1/1
fi
exec mnisttrain sweep --shard "$shard" "$@"
