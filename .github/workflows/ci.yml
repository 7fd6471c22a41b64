name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    container: debian:12 # whose clang-format and clang-tidy are the ones that the code follows
    timeout-minutes: 40
    strategy:
      matrix:
        script: [run, sanitize]
    steps:
      - name: Install git and the CUDA compiler
        working-directory: /tmp
        run: |
          apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git
          curl -fsSLO https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i cuda-keyring_1.1-1_all.deb && apt-get update
          apt-get install -y --no-install-recommends cuda-nvcc-13-0 cuda-nvtx-13-0 libcublas-dev-13-0
      - uses: actions/checkout@v7
      - run: git config --global --add safe.directory "$PWD" && .ci/${{ matrix.script }}
