#!/usr/bin/env bash
# Takes a build folder, and CMake flags. Each released header must compile alone against an
# installation, and a program written for the released classes must still train.
set -euxo pipefail
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Installing a component leaves the record of a real installation alone.
cmake --install "$1" --prefix "$work/prefix" --component Unspecified >/dev/null
cmake -S "$here/released/program" -B "$work/build" -Dmnisttrain_ROOT="$work/prefix" \
  -DHEADERS="$here/../released/headers.txt" "${@:2}"
cmake --build "$work/build" --parallel "$(nproc)"
"$work/build/released"
