#!/bin/sh
# The fault suite: real agents in network namespaces. See docs/testing.md, or
# run `scripts/faults.sh help`.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$PATH:/usr/sbin:/sbin

skip() {
	echo "fault suite skipped: $1"
	exit 0
}

[ "$(uname)" = Linux ] || skip "it needs Linux namespaces"
for tool in ip nft unshare nsenter prlimit setsid; do
	command -v $tool >/dev/null || skip "$tool is missing; install iproute2, nftables and util-linux"
done

# The suite gets its own network, mounts and process table. So it reaches
# nothing else, runs do not collide, and the kernel cleans up however it ends.
sandbox="unshare --net --mount --pid --fork --kill-child --mount-proc"
[ "$(id -u)" = 0 ] || sandbox="$sandbox --map-root-user"
setup='mount -t tmpfs faults /run'
why=$($sandbox sh -c "$setup && ip netns add probe && ip link add name probe type bridge &&
	ip link add name near type veth peer name far && nft add table bridge probe" 2>&1) ||
	skip "namespaces with a bridge and nftables are not allowed here: $why"

work=$(mktemp -d "${TMPDIR:-/tmp}/ralock-faults.XXXXXX")
suite=
cgroup=
# shellcheck disable=SC2317 # the trap calls it
clean_up() {
	[ -z "$suite" ] || kill -9 "$suite"
	# A cgroup stays busy until its killed processes are gone.
	for _ in 1 2 3 4 5; do
		[ ! -d "$cgroup" ] || find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 1
	done
	rm -rf "${work:?}/bin"
	rmdir "$work" 2>/dev/null || echo "logs and histories: $work"
}
trap clean_up EXIT
trap 'exit 130' HUP INT TERM

# One scenario caps the agents' processor time, in a cgroup of the suite's own.
if [ "${1:-}" = scenarios ]; then
	name=$(basename "$work")
	if grep -qsw cpu /sys/fs/cgroup/cgroup.subtree_control && mkdir "/sys/fs/cgroup/$name" 2>/dev/null; then
		cgroup=/sys/fs/cgroup/$name
		echo +cpu >"$cgroup/cgroup.subtree_control"
	elif [ -f /sys/fs/cgroup/cpu/cpu.cfs_quota_us ] && mkdir "/sys/fs/cgroup/cpu/$name" 2>/dev/null; then
		cgroup=/sys/fs/cgroup/cpu/$name
	fi
fi

mkdir "$work/bin"
if [ -n "${RALOCK:-}" ]; then
	cp "$RALOCK" "$work/bin/ralock"
else
	go build -C "$root" -o "$work/bin/ralock" .
fi
go build -C "$root/scripts/faults" -o "$work/bin/faults" .

# The shell stays as process 1, to reap orphans.
PATH=$work/bin:$PATH FAULTS_DIR=$work FAULTS_CGROUP=$cgroup $sandbox sh -c "$setup"' && faults "$@"; exit $?' sh "$@" &
suite=$!
status=0
wait $suite || status=$?
suite=
exit $status
