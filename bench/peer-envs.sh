#!/usr/bin/env bash
# Create DIR/dgl and DIR/pyg: the newest CPU builds of the peers that conda-forge has, each with
# graphfeed installed from this checkout. Each is tied to its own PyTorch, so they cannot share one.
set -euo pipefail
dir=${1:?usage: peer-envs.sh DIR}
root=$(cd "$(dirname "$0")/.." && pwd)

if ! command -v micromamba >/dev/null; then
  echo "The peer environments need micromamba on PATH; see https://mamba.readthedocs.io" >&2
  exit 1
fi

create() {
  local prefix=$dir/$1
  shift
  [[ -e $prefix/.created ]] && return
  rm -rf "$prefix"
  micromamba create -yq -p "$prefix" -c conda-forge python=3.11 pip "$@"
  touch "$prefix/.created"
}

install() {
  local python=$dir/$1/bin/python
  shift
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q "$@"
}

mkdir -p "$dir"
dir=$(cd "$dir" && pwd)
create dgl dgl=2.3.0 'pytorch=*=cpu*' 'numpy<2'
create pyg pyg-lib=0.4.0 'pytorch=2.7.1=cpu*' pytorch_geometric
# DGL 2.3 imports torchdata.datapipes, which later torchdata releases removed.
install dgl --no-deps torchdata==0.7.1
# GraphBolt writes into the arrays that pandas gives it, which are read-only from pandas 3.
install dgl -e "${root}[test]" 'pyarrow<21' 'numpy<2' 'pandas<3'
install pyg -e "${root}[test]" pandas
