#!/usr/bin/env bash
# Checks that the tests can fail: removes one protocol rule at a time, as listed
# in mutants.txt, and expects a test or the simulator to notice.
# Usage: scripts/mutants.sh [PATTERN]    (only the rules whose name matches the regular expression)
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GOGC=400

# A test that fails anyway would catch everything.
go test ./ra ./membership/... ./wire ./internal/sim ./internal/central ./internal/ledger ./internal/store ./internal/lease ./internal/ledger ./internal/clock/... ./client ./node ./internal/guard

# notices runs tests on the mutant, and prints the first that fails. The overlay is in
# the environment for the tests that build the binary.
notices() {
	GOFLAGS="-overlay=$work/overlay.json" go test -vet=off -failfast -timeout 10m "$@" >"$work/log" 2>&1 </dev/null || true
	grep -m1 -oE '^--- FAIL: \w+|test timed out' "$work/log" | sed 's/^--- FAIL: //'
}

# byDefault tries the quick tests first.
byDefault() {
	if [[ $1 == ra/* || $1 == membership/* ]] && notices "./${1%%/*}"; then
		return
	fi
	notices ./internal/sim -skip 'RandomRuns|AnyPace' || notices ./internal/sim -seeds 20000
}

missed=0
while IFS= read -r rule && read -r file tests && IFS= read -r old && IFS= read -r new; do
	[[ $rule =~ ${1:-} ]] || continue
	source=$(<"$file")
	if [[ $source != *"$old"* ]]; then
		echo "STALE   $rule: $file no longer has: $old"
		missed=1
		continue
	fi
	printf '%s\n' "${source/"$old"/"$new"}" >"$work/mutant.go"
	printf '{"Replace": {"%s": "%s"}}' "$PWD/$file" "$work/mutant.go" >"$work/overlay.json"
	read -ra arguments <<<"$tests"
	if failed=$(if [[ -n $tests ]]; then notices "${arguments[@]}"; else byDefault "$file"; fi); then
		echo "caught  $rule ($failed)"
	else
		echo "MISSED  $rule"
		head -n 5 "$work/log"
		missed=1
	fi
done < <(grep -v -e '^#' -e '^$' scripts/mutants.txt)
exit $missed
