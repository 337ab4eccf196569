#!/bin/sh
# The first process of a host pod. It needs only busybox. Its arguments are on_host.sh, and then all but the first of that
# script's.
script=$1 mode=$2
shift

# The roll gives the go-ahead once it has seen this pod run, and the node still cordoned. So a kubelet that starts the pod
# late, or hears of the go-ahead late, runs nothing. The go-ahead is the number of seconds that the command may take.
seconds=
if [ "$mode" = run ]; then
    for _ in $(seq 500); do
        seconds=$(cat /go-ahead/seconds)
        [ -z "$seconds" ] || break
        sleep 0.2
    done
fi

exec nsenter -t 1 -m -u -i -n -- /usr/bin/env -i /bin/sh -c "$script" taintctl "$seconds" "$@" 3>/dev/termination-log
