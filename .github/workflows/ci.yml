name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      # The sandbox and the providers' tests need user namespaces, which Ubuntu restricts.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
        # micromamba is on the PATH of a login shell.
        shell: bash -el {0}
  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # The end-to-end tests need Linux's sandboxes and /proc.
      - run: cargo test --locked --lib -- kernel:: protocol:: seatbelt::
      - name: Make a dry run
        run: cargo run --locked -- -C "$(mktemp -d)" run "A journal"
