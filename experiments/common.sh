# shellcheck shell=sh
# Shared by the `run` scripts. Each works in the folder that it is given, or in build/experiments.
# Run again, it keeps the plans and the runs that it has. HPF_BIN names the programs' folder.
# What several scripts share goes beside their folders.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
experiments=$(dirname "$here")
HPF_BIN=$(cd "${HPF_BIN:-$experiments/../build/bin}" && pwd)
PATH=$HPF_BIN:$PATH
export HPF_BIN
out=${1:-$experiments/../build/experiments/$(basename "$here")}
mkdir -p "$out"
cd "$out"
echo "Results go to $PWD" >&2

# study DATABASE MODEL OPTION...: tunes a benchmark model, unless that has been done.
study() {
  database=$1 model=$("$experiments/models.py" . "$2")
  shift 2
  [ -e "$database.tuned" ] || hpf-tune "$model" -o "$database" "$@"
  : >"$database.tuned"
}

# table DATABASE SQL...: prints the queries' rows as one table.
table() { "$experiments/table.py" "$@"; }

# simulate DATABASE OPTION...: plans ResNet-1001 for a described machine. The layers are timed once
# for all the experiments.
simulate() {
  study ../resnet1001.db resnet1001_v2 --machine frontera --nodes 512 --batch-per-node 16 --norm-group 16
  database=$1
  shift
  study "$database" resnet1001_v2 --from ../resnet1001.db --norm-group 16 "$@"
}

# scale_out MACHINE NODES: ResNet-1001 on CIFAR-10's 50,000 images for 200 epochs, simulated. Weak
# scaling gives each node one norm group, and strong scaling keeps the batch.
scale_out() {
  machine=$1
  set -- --machine "$1" --nodes "$2" --samples 50000 --epochs 200
  simulate weak.db "$@" --batch-per-node 16
  simulate strong.db "$@" --batch 2048
  hpf-plot weak.db -o weak
  hpf-plot strong.db -o strong
  rates="WITH rates AS (SELECT *, batch / predicted_step_s AS rate FROM answers),
    one AS (SELECT rate AS first FROM rates WHERE allowed_hosts = 1)"
  speedups="AS '$machine nodes', first AS '1 node, images/s', allowed_hosts AS heading, rate / first AS cell
    FROM rates, one WHERE allowed_hosts IN (8, 32, 128, 512) ORDER BY allowed_hosts"
  table weak.db "$rates SELECT 'weak' $speedups" strong.db "$rates SELECT 'strong' $speedups" \
    strong.db "SELECT 'strong' AS '$machine nodes', printf('%d nodes: %.1f h and %.1f node-hours', hosts,
      predicted_training_s / 3600, node_hours) AS recommended FROM answers WHERE recommended"
}
