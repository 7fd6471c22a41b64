#!/usr/bin/env bash
# A sweep as a Slurm array, a shard a task. Its arguments go on to `mnisttrain sweep`:
#
#   sbatch --array=1-8 --wait grade.sbatch --gemm handins/,blocked --data mnist --out grades
#   mnisttrain report grades
#
# For CUDA kernels, add --gpus=1 before the script's name. Tasks that share a node's caches disturb
# each other's times, which --exclusive prevents.
#SBATCH --job-name=mnisttrain
#SBATCH --array=1-4
#SBATCH --cpus-per-task=2
#SBATCH --time=30
shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))/$SLURM_ARRAY_TASK_COUNT
exec mnisttrain sweep --shard "$shard" "$@"
