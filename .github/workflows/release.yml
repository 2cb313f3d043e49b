# Builds what a release ships. For a tag, it attaches all of that to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: aarch64-apple-darwin, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target x86_64-unknown-linux-gnu,aarch64-unknown-linux-gnu
      - run: scripts/build-release "$TARGET"
      - name: Run a local job with the archive's command and with the wheel
        run: |
          tar -xzf "target/dist/towline-$TARGET.tar.gz" -C "$RUNNER_TEMP"
          [ "$("$RUNNER_TEMP/towline" run --local -- echo hello)" = hello ]
          pip install target/dist/*.whl
          python -c 'import towline; assert towline.run(["echo", "hello"], local=True).last_lines == ["hello"]'
      - uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.target }}
          path: target/dist

  image:
    needs: build
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-gnu, architecture: amd64}
          - {target: aarch64-unknown-linux-gnu, architecture: arm64}
    runs-on: ubuntu-24.04
    env:
      TARGET: ${{ matrix.target }}
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: part-${{ matrix.target }}
      - name: Build the image around the released binary
        run: |
          tar -xzf "towline-$TARGET.tar.gz" towline
          scripts/stage-image towline staged
          buildah build --platform "linux/$ARCHITECTURE" --build-context build=staged --file Containerfile --tag towline staged
          buildah push towline "docker-archive:towline-image-$ARCHITECTURE.tar:towline:${GITHUB_REF_NAME//\//-}"
          gzip "towline-image-$ARCHITECTURE.tar"
      - uses: actions/upload-artifact@v4
        with:
          name: part-image-${{ matrix.architecture }}
          path: towline-image-*.tar.gz

  release:
    needs: [build, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          merge-multiple: true
      - run: sha256sum towline-* | tee SHA256SUMS
      - if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes towline-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
