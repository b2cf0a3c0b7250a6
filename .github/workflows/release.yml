name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # Built on Debian 12, the Linux binaries also run where glibc is older than the runner's.
        include:
          - { runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { runner: macos-15 }
          - { runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    container:
      image: ${{ matrix.container }}
      # The tests of confinement make user namespaces.
      options: --privileged
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Check that the tag is the crate's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - if: ${{ !matrix.container }}
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Install what the tests need
        run: |
          if [ "$RUNNER_OS" = macOS ]; then brew install git-lfs tmux
          else apt-get update -qq && apt-get install -y -qq git-lfs python3-venv tmux; fi
      # A failure here ends the job, so nothing is uploaded for this platform.
      - run: cargo test --locked
      - run: scripts/make-archive dist
      - run: scripts/test-wheel dist
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist/*
          if-no-files-found: error

  # The draft holds the platforms that passed. Publishing it starts pypi.yml.
  draft:
    needs: build
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz *.whl >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --draft --generate-notes -- *.tar.gz *.whl SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
