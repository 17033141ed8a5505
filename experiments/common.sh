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

# scale_out MACHINE NODES: weak scaling of ResNet-1001, simulated.
scale_out() {
  study plan.db resnet1001_v2 --machine "$1" --nodes "$2" --batch-per-node 256 --norm-group auto
  hpf-plot plan.db
  hpf-plot plan.db --table scaling
  echo "All of this is simulated. To measure it: sbatch experiments/scale-out.sbatch $2" >&2
}
