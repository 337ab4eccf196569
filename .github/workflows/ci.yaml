name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [1.29.4, 1.34.3]
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0
      - run: .ci/run
        env:
          TAINTCTL_ADVISORIES: "1"
          # GitHub's runners have cgroup v2.
          TAINTCTL_NO_KUBELETS: "1"
          TAINTCTL_K8S_VERSION: ${{ matrix.kubernetes }}
