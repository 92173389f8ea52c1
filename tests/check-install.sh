#!/usr/bin/env bash
# Install graphfeed as a user would, in a new environment outside the checkout, and run it there.
#
#     check-install.sh wheel    from a built wheel
#     check-install.sh git      from the last commit
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
cd "$place"
"${PYTHON:-python3}" -m venv env
case ${1:-} in
  wheel) env/bin/pip wheel -q --no-deps "$root" && package=$(echo graphfeed-*.whl) ;;
  git) package=git+file://$root ;;
  *) echo "usage: check-install.sh wheel|git" >&2 && exit 2 ;;
esac
env/bin/pip install -q --no-compile torch==2.13.0 "$package"
if env/bin/pip list --format=freeze | grep -iE '^(dgl|torch.geometric)='; then
  echo "graphfeed must not bring DGL or PyG with it" >&2
  exit 1
fi
env/bin/graphfeed demo --nodes 20000 | tee demo.txt
grep -qE 'Accuracy +[89][0-9]\.' demo.txt
printf 'src,dst,weight\nann,bob,1.5\n' >edges.csv
env/bin/graphfeed import edges.csv --out data
env/bin/graphfeed sample data --out samples
env/bin/graphfeed verify samples
