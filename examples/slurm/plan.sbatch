#!/bin/bash
#SBATCH --job-name=plan --cpus-per-task=2 --mem=8G --time=1:00:00 --requeue
# Arguments: STORE
exec compact plan "$1"
