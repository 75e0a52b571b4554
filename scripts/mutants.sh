#!/usr/bin/env bash
# Checks that the tests can fail: removes one protocol rule at a time, as listed
# in mutants.txt, and expects the unit tests or the simulator to notice.
# Usage: scripts/mutants.sh [PATTERN]    (only the rules whose name matches)
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go test ./ra ./membership ./internal/sim # a test that fails anyway would catch everything

missed=0
while IFS= read -r rule && IFS= read -r file && IFS= read -r old && IFS= read -r new; do
	[[ $rule == *${1:-}* ]] || continue
	source=$(<"$file")
	if [[ $source != *"$old"* ]]; then
		echo "STALE   $rule: $file no longer has: $old"
		missed=1
		continue
	fi
	printf '%s\n' "${source/"$old"/"$new"}" >"$work/mutant.go"
	printf '{"Replace": {"%s": "%s"}}' "$PWD/$file" "$work/mutant.go" >"$work/overlay.json"
	go test -overlay "$work/overlay.json" -vet=off -failfast -timeout 1m ./ra ./membership ./internal/sim >"$work/log" 2>&1 </dev/null || true
	if failed=$(grep -m1 -oE '^--- FAIL: \w+|test timed out' "$work/log"); then
		echo "caught  $rule (${failed#--- FAIL: })"
	else
		echo "MISSED  $rule"
		head -n 5 "$work/log"
		missed=1
	fi
done < <(grep -v -e '^#' -e '^$' scripts/mutants.txt)
exit $missed
