# shellcheck shell=sh
# Shared by the `run` scripts. Each works in the folder that it is given, or in build/experiments.
# Run again, it keeps the plans and the runs that it has. HPF_BIN names the programs' folder.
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

# profile_for MACHINE: times ResNet-1001 into costs.db, so that all of a study has the same costs.
profile_for() {
  study costs.db resnet1001_v2 --machine "$1" --nodes 512 --batch-per-node 16 --norm-group 16
}

# scale_out MACHINE NODES: ResNet-1001 on CIFAR-10's 50,000 images for 200 epochs, simulated. Weak
# scaling gives each node one norm group, and strong scaling keeps the batch.
scale_out() {
  profile_for "$1"
  set -- --machine "$1" --nodes "$2" --norm-group 16 --samples 50000 --epochs 200
  study weak.db resnet1001_v2 "$@" --from costs.db --batch-per-node 16
  study strong.db resnet1001_v2 "$@" --from costs.db --batch 2048
  for kind in weak strong; do
    hpf-plot $kind.db -o $kind
    hpf-plot $kind.db --table scaling
    hpf-plot $kind.db --table answers
  done
  echo "All of this is simulated. To measure it: sbatch experiments/scale-out.sbatch $4" >&2
}
