#!/bin/bash
# Fills an array from a job array, and compacts it with another. Nothing runs in between.
#
#   ./submit.sh STORE [TASKS [PARTS]]
set -euo pipefail
store=$1 tasks=${2:-100} parts=${3:-16}
here=$(cd "$(dirname "$0")" && pwd)

zj create "$store" u --shape "$tasks,64,64" --chunks 32,16,16 --dtype float32
compact "$store"

submit() { sbatch --parsable "$@" | cut -d';' -f1; }
written=$(submit --array="0-$((tasks - 1))" "$here/write.sbatch" "$here/task.py" "$store")
planned=$(submit --dependency="afterok:$written" "$here/plan.sbatch" "$store")
merged=$(submit --dependency="afterok:$planned" --array="0-$((parts - 1))" "$here/merge.sbatch" "$store" "$parts")
submit --dependency="afterok:$merged" "$here/commit.sbatch" "$store"
