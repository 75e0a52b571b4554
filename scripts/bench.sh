#!/bin/sh
# Builds ralock and its benchmark, and runs the benchmark. Try --help.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
# A lasting place, so that a second run need not link again.
bin=${XDG_CACHE_HOME:-$HOME/.cache}/ralock-bench

export CGO_ENABLED=0 # and the tag, as in a release: both shorten start-up
go build -C "$root" -tags urfave_cli_no_docs -o "$bin/ralock" .
# -mod=mod lets the benchmark's module follow the product's dependencies.
go build -C "$root/scripts/bench" -mod=mod -o "$bin/bench" .
exec "$bin/bench" --ralock "$bin/ralock" --root "$root" "$@"
