#!/bin/bash
#SBATCH --job-name=merge --cpus-per-task=4 --mem=4G --time=1:00:00 --requeue
# Arguments: STORE PARTS. PARTS is given so that failed parts can be submitted alone, as in --array=3,7.
exec compact run "$1" --part "$SLURM_ARRAY_TASK_ID/$2"
