#!/bin/sh
#SBATCH --job-name=hpf-scale-out
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=00:30:00
# Measures on a real cluster the weak scaling that frontera/run and stampede2/run simulate.
# From the checkout:
#
#   sbatch experiments/scale-out.sbatch 1,2,4,8,16,32,64,128
#
# This job profiles two nodes, plans for each node count, and writes a job script for each into
# scale-out/. Submit those, and then run hpf-plot scale-out/plan.db.
set -eu
PATH=${HPF_BIN:-$PWD/build/bin}:$PATH
nodes=$1
model=$(experiments/models.py scale-out resnet1001_v2)
set -- --batch-per-node 16 --norm-group 16
hpf-tune "$model" -o scale-out/profile.db "$@"
hpf-tune "$model" -o scale-out/plan.db "$@" --from scale-out/profile.db --nodes "$nodes"
hpf-run scale-out/plan.db --all --sbatch
