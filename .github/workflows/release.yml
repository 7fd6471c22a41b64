name: Release
on:
  release:
    types: [published]
permissions:
  contents: write
jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: scripts/wheel
      - run: gh release upload "$GITHUB_REF_NAME" dist/*.whl
        env:
          GH_TOKEN: ${{ github.token }}
