name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}
defaults:
  run: {shell: bash}
jobs:
  build:
    runs-on: ${{ matrix.runner }}
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15, target: aarch64-apple-darwin}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.95.0 && rustup target add "$TARGET"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y musl-tools && echo TARGET_CC=musl-gcc >>"$GITHUB_ENV"
      - run: cargo build --release --locked --package taintctl --target "$TARGET"
      - name: Pack it with its man pages and completions
        run: |
          name=taintctl-$GITHUB_REF_NAME-$TARGET
          mkdir -p "$name/completions"
          cp "target/$TARGET/release/taintctl" README.md LICENSE "$name"
          test "$("$name/taintctl" --version)" = "taintctl ${GITHUB_REF_NAME#v}"
          "$name/taintctl" check -f examples/cluster.yaml
          "$name/taintctl" man --out "$name/man"
          for shell in bash fish zsh; do "$name/taintctl" completion "$shell" >"$name/completions/taintctl.$shell"; done
          ln -s taintctl "$name/kubectl-taintctl"
          tar czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.target }}", path: "*.tar.gz"}
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: {merge-multiple: true}
      - run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          scripts/krew-manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" <SHA256SUMS >taintctl.yaml
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes -- *.tar.gz SHA256SUMS taintctl.yaml
        env:
          GH_TOKEN: ${{ github.token }}
