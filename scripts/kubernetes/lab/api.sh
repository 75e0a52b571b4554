#!/usr/bin/env bash
# Applies the manifests to a real API server and its controllers, with no kubelet.
# scripts/kubernetes.sh starts this in namespaces of its own, which end all that it starts.
set -euo pipefail
manifests=$(cd "$(dirname "$0")/.." && pwd)
logs=$2
cd "$1"

# await WHAT COMMAND...
await() {
	local deadline=$((SECONDS + 180))
	until "${@:2}" >"$logs/last" 2>&1; do
		((SECONDS < deadline)) || { echo "FAIL: $1" && cat "$logs/last" && exit 1; }
		sleep 1
	done
	echo "ok: $1"
}

# prints TEXT COMMAND...
prints() {
	local output
	output=$("${@:2}" 2>&1) || true
	echo "$output"
	[[ $output == *"$1"* ]]
}

token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
openssl genrsa -out accounts.key 2048 2>/dev/null
etcd --data-dir etcd >"$logs/etcd" 2>&1 &
# The advertised address is never dialled, and may not be on loopback.
kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 192.0.2.1 \
	--endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/16 --cert-dir certs \
	--token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer https://kubernetes.default.svc \
	--service-account-key-file accounts.key --service-account-signing-key-file accounts.key >"$logs/apiserver" 2>&1 &

export KUBECONFIG=$PWD/kubeconfig KUBECACHEDIR=$PWD/cache
{
	kubectl config set-cluster lab --server https://127.0.0.1:6443 --certificate-authority "$PWD/certs/apiserver.crt" --tls-server-name kubernetes
	kubectl config set-credentials admin --token "$token"
	kubectl config set-context lab --cluster lab --user admin
	kubectl config use-context lab
} >/dev/null
await "the API server is ready" kubectl get --raw /readyz
kubectl version
kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
	--controllers statefulset,daemonset,job,cronjob,disruption,endpointslice,serviceaccount >"$logs/controllers" 2>&1 &

kubectl label namespace default pod-security.kubernetes.io/{enforce,warn}=restricted
kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node1"}}'
kubectl taint node node1 node.kubernetes.io/not-ready-
kubectl apply --validate=strict --warnings-as-errors -f "$manifests"
kubectl create job --from cronjob/report report

await "three members are admitted as restricted, with none ready" kubectl -n ralock get pod ralock-{0,1,2}
await "each has a volume" kubectl -n ralock get pvc data-ralock-{0,1,2}
await "the node gets a client agent" prints pod/ralock-client- kubectl -n ralock-clients get pods -o name
await "the job is admitted as restricted" prints pod/report- kubectl get pods -o name

# report NUMBER READY says of a member what its kubelet would.
report() {
	kubectl -n ralock patch pod "ralock-$1" --subresource status --type merge --patch \
		'{"status": {"phase": "Running", "podIP": "10.1.0.1'"$1"'", "podIPs": [{"ip": "10.1.0.1'"$1"'"}],
		  "conditions": [{"type": "Ready", "status": "'"$2"'"}]}}' >/dev/null
}
for i in 0 1 2; do
	kubectl -n ralock create -f - >/dev/null <<<'{"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "ralock-'$i'"}, "target": {"name": "node1"}}'
	report $i False
done
await "the Service publishes members that are not ready" prints "true true true" \
	kubectl -n ralock get endpointslices -o 'jsonpath={.items[*].endpoints[*].conditions.ready}'

evict() {
	kubectl create --raw "/api/v1/namespaces/ralock/pods/$1/eviction" -f - \
		<<<'{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "'"$1"'"}}'
}
for i in 0 1 2; do report $i True; done
await "the budget counts three members" prints 3 kubectl -n ralock get pdb ralock -o 'jsonpath={.status.currentHealthy}'
await "one member may be evicted" evict ralock-0
await "a second may not" prints "disruption budget" evict ralock-1
echo PASS
