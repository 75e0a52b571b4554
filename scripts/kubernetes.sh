#!/usr/bin/env bash
# Tests the manifests in scripts/kubernetes. See docs/kubernetes.md.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
manifests=$root/scripts/kubernetes
PATH=$PATH:/usr/sbin:/sbin

usage='usage: scripts/kubernetes.sh api | pods [-test.run PATTERN]

  api   applies them to a real API server and its controllers
  pods  runs their pods, from the image or from IMAGE=FILE, through updates and faults'

fail() {
	echo "kubernetes.sh: $1" >&2
	exit 1
}

need() {
	for tool in "${@:2}"; do command -v "$tool" >/dev/null || fail "$tool is missing; install $1"; done
}

# sandbox runs a command with its own network, mounts and processes. So it reaches
# nothing else, and the kernel cleans up however it ends.
sandbox() {
	unshare --net --mount --pid --fork --kill-child --mount-proc \
		sh -c 'mount -t tmpfs lab /run && ip link set lo up && "$@"; exit $?' sh "$@"
}

case ${1:-} in
api) need "conda-forge's kubernetes-server, kubernetes-client and etcd" kube-apiserver kube-controller-manager kubectl etcd ;;
pods) ;;
*) echo "$usage" >&2 && exit 64 ;;
esac
[[ $(uname) == Linux && $(id -u) == 0 ]] || fail "it needs root on Linux, for namespaces"
need "iproute2, util-linux and openssl" ip unshare openssl

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
logs=$(mktemp -d "${TMPDIR:-/tmp}/ralock-kubernetes.XXXXXX")
echo "logs, unless it passes: $logs"

if [[ $1 == api ]]; then
	sandbox "$manifests/lab/api.sh" "$work" "$logs"
else
	if [[ -z ${IMAGE:-} ]]; then
		DIST=$work FORMATS=image "$root/scripts/release.sh" 0.0.0 "linux/$(go env GOARCH)" >/dev/null
		IMAGE=$(echo "$work"/*.image.tar)
	fi
	image=$(realpath "$IMAGE")
	cd "$manifests/lab"
	CGO_ENABLED=0 go test -c -o "$work/lab"
	# The tests mostly wait, so several run at once.
	TMPDIR=$work LAB_IMAGE=$image LAB_LOGS=$logs sandbox "$work/lab" -test.v -test.parallel 6 -test.timeout 15m "${@:2}"
fi
rm -r "$logs"
