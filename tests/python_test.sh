#!/usr/bin/env bash
# Takes a build folder and its Python. Tests the package as it is installed, outside the checkout.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake --install "$1" --prefix "$work" --component python >/dev/null
PYTHONPATH=$work "$2" -m pytest -q -p no:cacheprovider "$(dirname "$0")/python"
