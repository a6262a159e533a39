#!/usr/bin/env bash
# A run on four nodes, with the arguments of `emc2d run`. If time runs out, submit it again as it is.
#
#     sbatch scripts/slurm.sbatch photons*.emc --detector det.h5 --classes 128 --rotations 128 -o result.h5
#
#SBATCH --job-name=emc2d
#SBATCH --nodes=4
#SBATCH --time=12:00:00
# One rank for each node, with all its cores. With GPUs, take one rank for each.
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=64
# Ten minutes before the limit, save and stop. Allow for two iterations and the writing.
#SBATCH --signal=USR1@600
set -euo pipefail

# Load here the MPI that emc2d was built with. Some sites also need srun --mpi=pmix.
exec srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" emc2d run --resume "$@"
