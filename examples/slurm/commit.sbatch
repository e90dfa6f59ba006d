#!/bin/bash
#SBATCH --job-name=commit --cpus-per-task=2 --mem=8G --time=1:00:00 --requeue
# Arguments: STORE
set -e
compact commit "$1" -m "Slurm job $SLURM_JOB_ID"
zj coverage "$1" --check
