#!/usr/bin/env bash
# Create DIR: the lowest Python, and the lowest release of every dependency and extra, that
# pyproject.toml allows, with graphfeed installed from this checkout.
set -euo pipefail
dir=${1:?usage: lowest-env.sh DIR}
[[ $dir == /* ]] || dir=$PWD/$dir
cd "$(dirname "$0")/.."

python=$(sed -n 's/^requires-python = ">=\(.*\)"$/\1/p' pyproject.toml)
pins=$(grep -oE '"[^"]+>=[0-9.]+"' pyproject.toml | sed 's/"//g; s/>=/==/')
torch=$(sed -n 's/^torch==//p' <<<"$pins")

[[ ! -d $dir/conda-meta ]] || rm -rf "$dir"
# PyPI has only CUDA builds of PyTorch for Linux, which take several GB.
micromamba create -yq -p "$dir" -c conda-forge "python=$python" pip "pytorch==$torch=cpu*"
export PIP_ROOT_USER_ACTION=ignore
pip=("$dir/bin/python" -m pip)
# conda-forge adds a suffix to PyTorch's version, so pip is held to the version that it sees.
"${pip[@]}" install -q --no-compile -e '.[test]' -r <(
  grep -v '^torch==' <<<"$pins"
  "${pip[@]}" list --format=freeze | grep '^torch=='
  grep -E '^(dgl|pandas|safetensors|torch_geometric)\b' requirements-dev.txt
)
