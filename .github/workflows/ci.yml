name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    strategy:
      fail-fast: false
      matrix:
        script: [.ci/run, scripts/check-install]
    # The test cluster needs root on Debian, with its own mounts, cgroups and network.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init --volume /var/tmp
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the tools that the scripts start from
        run: |
          apt-get update && apt-get install -y --no-install-recommends python3-venv procps npm
          rustup component add clippy rustfmt
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ${{ matrix.script }}
