#!/usr/bin/env bash
# Builds clk if needed, and then builds your idea in a fresh workspace/kickoff-*/ under the current folder:
#   ./kickoff.sh "A local-first journaling app that summarizes my week" [--provider NAME] [--max-iterations N] [--no-tui]
#   ./kickoff.sh --setup
set -euo pipefail
source=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

if ! command -v cargo >/dev/null; then
  echo "error: cargo is missing" >&2
  echo "hint: install Rust from https://rustup.rs, and run this again" >&2
  exit 2
fi
exec cargo run --release --locked --manifest-path "$source/Cargo.toml" --bin clk -- kickoff "$@"
