#!/usr/bin/env bash
# A throwaway ralock cluster on this machine's loopback, for trying things out.
set -euo pipefail

usage() {
    cat <<EOF
usage: $0 COMMAND

  demo         start three agents, have them take turns at a file, and clean up
  start [N]    build ralock and start N agents (3)
  status       list the members, and how to reach each
  add [NAME]   start one more agent, or one that was killed
  leave NAME   take an agent out of the cluster for good
  kill NAME    crash an agent with SIGKILL
  logs [-f]    show the agents' logs
  stop         stop the agents and delete their state

The state is in \$RALOCK_CLUSTER_DIR, or else /tmp/ralock-cluster-$UID.
To use a binary that is already built, name it in \$RALOCK_CLUSTER_BINARY.
EOF
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dir=${RALOCK_CLUSTER_DIR:-/tmp/ralock-cluster-$UID}
[[ $dir == /* ]] || dir=$PWD/$dir
binary=${RALOCK_CLUSTER_BINARY:-}
# Settings meant for a real cluster must not reach this one.
unset "${!RALOCK_@}"

die() {
    echo "cluster.sh: $*" >&2
    exit 1
}

# on NAME COMMAND... runs a ralock command against one agent.
on() { RALOCK_SOCKET=$dir/$1.sock "$dir/ralock" "${@:2}"; }

# running checks the command line too, since a stale pid may be someone else's by now.
running() {
    [[ -f $dir/$1.pid && $(ps -ww -o args= -p "$(<"$dir/$1.pid")") == *"--data-dir $dir/$1 "* ]]
}

agents() {
    local n
    for ((n = 1; ; n++)); do
        [[ -f $dir/node$n.log ]] || return 0
        if running "node$n"; then echo "node$n"; fi
    done
}

await_exit() { while running "$1"; do sleep 0.05; done; }

# crash uses SIGKILL, which even a stuck agent obeys.
crash() {
    if running "$1"; then kill -KILL "$(<"$dir/$1.pid")" 2>/dev/null || true; fi
    await_exit "$1"
}

crash_all() {
    local name
    for name in $(agents); do crash "$name"; done
}

# on_abort COMMAND... runs a command if the script ends before it calls succeed.
# SIGKILL runs no trap, so a second process waits for descriptor 9 to close.
on_abort() {
    cleanup=("$@")
    exec 9> >(
        trap '' HUP INT TERM
        exec >/dev/null 2>&1
        read -r _ || "${cleanup[@]}"
    )
    trap '"${cleanup[@]}"; succeed' EXIT
}

succeed() {
    trap - EXIT
    echo >&9
}

is_cluster() { [[ -O $dir && -f $dir/.ralock-cluster ]]; }
need_cluster() { is_cluster || die "no cluster in $dir; run: $0 start"; }

need_agent() {
    need_cluster
    running "$1" || die "no agent '$1' is running; these are: $(agents | xargs)"
}

launch() {
    local name=$1 peer address pid join=() deadline=$((SECONDS + 60))
    for peer in $(agents); do
        address=$( (on "$peer" status --json 2>/dev/null || true) | sed -n 's/.*"address": "\(.*\)".*/\1/p')
        if [[ -n $address ]]; then join+=(--join "$address"); fi
    done
    # The pid is on record before the agent starts, so that a cleanup cannot miss it.
    # shellcheck disable=SC2016
    nohup sh -c 'echo $$ >"$0" && exec "$@" 9>&-' "$dir/$name.pid" \
        "$dir/ralock" agent --data-dir "$dir/$name" --name "$name" --bind 127.0.0.1:0 \
        --socket "$dir/$name.sock" --key-file "$dir/cluster.key" --log-format console \
        ${join[@]+"${join[@]}"} </dev/null >>"$dir/$name.log" 2>&1 &
    pid=$!
    disown # or the shell would announce its death
    until on "$name" status >/dev/null 2>&1; do
        if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
            tail -n 5 "$dir/$name.log" >&2
            die "$name is not ready; its log is $dir/$name.log"
        fi
        sleep 0.05
    done
}

# prepare makes a directory for N agents, with a binary and a founder's state.
prepare() {
    [[ $1 =~ ^[1-9][0-9]?$ ]] || die "the number of agents must be from 1 to 99, not '$1'"
    [[ -n $binary ]] || command -v go >/dev/null || die "Go is needed to build ralock: https://go.dev/dl/"
    if is_cluster; then
        [[ -z $(agents) ]] || die "a cluster is already running in $dir; run: $0 stop"
        destroy
    fi
    [[ -e $dir ]] || mkdir -m 700 "$dir"
    [[ -O $dir && -z $(ls -A "$dir") ]] || die "$dir is in use; set RALOCK_CLUSTER_DIR to a new directory"
    touch "$dir/.ralock-cluster"

    if [[ -n $binary ]]; then
        cp "$binary" "$dir/ralock"
    else
        echo "Building ralock..."
        CGO_ENABLED=0 go build -C "$root" -tags urfave_cli_no_docs -o "$dir/ralock" .
    fi
    (umask 077 && "$dir/ralock" keygen >"$dir/cluster.key")
    "$dir/ralock" init --data-dir "$dir/node1" --name node1 --key-file "$dir/cluster.key" >/dev/null
}

launch_all() {
    local n
    for ((n = 1; n <= $1; n++)); do launch "node$n"; done
}

destroy() {
    crash_all
    rm -rf "$dir"
}

status() {
    local name names
    names=$(agents)
    [[ -n $names ]] || die "no agent is running; run: $0 start"
    on "${names%%$'\n'*}" members
    printf '\nTo use an agent:\n  export PATH=%q:"%s"\n' "$dir" "\$PATH"
    for name in $names; do printf '  export RALOCK_SOCKET=%q\n' "$dir/$name.sock"; done
    echo '  ralock run deploy -- echo "my turn"'
}

add() {
    local name=$1 n=1
    if [[ -z $name ]]; then
        while [[ -f $dir/node$n.log ]]; do n=$((n + 1)); done
        name=node$n
    elif running "$name" || [[ ! -f $dir/$name.log ]]; then
        die "'$name' is not a stopped agent; for a new one, give no name"
    fi
    on_abort crash "$name"
    launch "$name"
    succeed
    echo "$name is ready: export RALOCK_SOCKET=$dir/$name.sock"
}

logs() {
    cd "$dir"
    case $1 in
    -f) tail -f node*.log ;;
    "") awk '{ host = FILENAME; sub(/\.log$/, "", host); $1 = $1 " " host; print }' node*.log | sort -s -k1,1 ;;
    *) die "logs takes only -f" ;;
    esac
}

demo() {
    local rounds=4 name round workers=() total
    dir=$(mktemp -d /tmp/ralock-demo.XXXXXX)
    on_abort destroy
    prepare 3
    launch_all 3
    on node1 members

    # Without the lock, the pause between the read and the write would lose updates.
    cat >"$dir/job" <<'EOF'
read -r count last <"$1"
sleep 0.15
echo "$((count + 1)) $2" >"$1"
printf '  %s went after %-7s %2d -> %2d   token %s\n' "$2" "$last:" "$count" "$((count + 1))" "$RALOCK_TOKEN"
EOF
    echo "0 nobody" >"$dir/counter"
    printf '\nA worker on each agent adds 1 to the same file, %d times, with: ralock run counter -- sh job\n' $rounds
    for name in node1 node2 node3; do
        (
            exec 9>&- # a worker that waits must not hold up the cleanup
            for ((round = 0; round < rounds; round++)); do
                on "$name" run counter -- sh "$dir/job" "$dir/counter" "$name"
            done 2>&1 | cat
        ) &
        workers+=($!)
    done
    sleep 0.4
    on node1 locks >"$dir/snapshot"
    wait "${workers[@]}"

    printf '\nWho was waiting for whom, from "ralock locks" during the run:\n'
    cat "$dir/snapshot"
    read -r total _ <"$dir/counter"
    ((total == 3 * rounds)) || die "the total is $total, not $((3 * rounds))"
    printf '\nThe total is %d of %d: no update was lost.\n' "$total" $((3 * rounds))
    destroy
    succeed
}

(($# <= 2)) || die "too many arguments; see: $0 help"
argument=${2:-}
case ${1:-} in
demo) demo ;;
start)
    prepare "${argument:-3}"
    on_abort crash_all
    launch_all "${argument:-3}"
    succeed
    status
    ;;
status | add | logs)
    need_cluster
    "$1" "$argument"
    ;;
leave)
    need_agent "$argument"
    on "$argument" leave
    await_exit "$argument"
    ;;
kill)
    need_agent "$argument"
    crash "$argument"
    echo "$argument was killed. To bring it back: $0 add $argument"
    ;;
stop)
    if is_cluster; then destroy; fi
    echo "No cluster is left in $dir."
    ;;
help | -h | --help) usage ;;
*)
    usage >&2
    exit 64
    ;;
esac
