#!/usr/bin/env bash
# Takes a build folder and its Python. Packs that build as a wheel, installs it in a clean
# environment outside the checkout, and tests it there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cmake --install "$1" --prefix built --component python >/dev/null
"$2" -m pip --quiet wheel "$root" --no-build-isolation --no-deps --no-index \
  --config-settings=wheel.{cmake=false,platlib=true,packages="$work/built/mnisttrain"}
"$2" -m venv --without-pip clean
"$2" -m pip --quiet --python clean/bin/python install --no-deps --no-index ./*.whl

# NumPy is all that the package and its command may need.
packages=$("$2" -c 'import site; print(site.getsitepackages()[0])')
ln -s "$packages"/numpy{,.libs} clean/lib/python*/site-packages
echo 'def matmul(a, b): return a @ b' >mine.py
clean/bin/mnisttrain check --gemm mine.py --shapes 5x7x9

PYTHONPATH=$packages clean/bin/python -m pytest -q -p no:cacheprovider "$root/tests/python"
