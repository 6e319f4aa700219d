name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: lint, tools: golangci-lint actionlint}
          - {target: test}
          - {target: smoke}
          - {target: dist, tools: goreleaser}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          cache-dependency-path: "**/go.sum"
      - if: matrix.tools
        run: .ci/tools ${{ matrix.tools }} >>"$GITHUB_PATH"
      - if: matrix.target != 'smoke'
        run: make ${{ matrix.target }}
      - name: Run make smoke as root, for the lab
        if: matrix.target == 'smoke'
        run: |
          sudo modprobe br_netfilter
          sudo env "PATH=$PATH" CI=true GOFLAGS=-buildvcs=false make smoke
      - if: matrix.target == 'dist'
        uses: actions/upload-artifact@v4
        with:
          name: packages
          if-no-files-found: error
          path: |
            dist/*.tar.gz
            dist/*.deb
            dist/*.rpm
            dist/checksums.txt
