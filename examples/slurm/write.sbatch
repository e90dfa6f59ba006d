#!/bin/bash
#SBATCH --job-name=write --cpus-per-task=1 --mem=2G --time=1:00:00 --requeue
# Arguments: task.py STORE. A task may be killed and run again.
exec python "$1" "$2" "$SLURM_ARRAY_TASK_ID"
