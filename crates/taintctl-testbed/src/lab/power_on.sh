#!/bin/sh
# Gives one boot of a node a network port and cgroups of its own, and runs boot.sh in new namespaces.
set -eu

ip netns add "$BOOT_ID"
ip link add "$PORT" type veth peer name eth0 address "$MAC" netns "$BOOT_ID"
ip link set "$PORT" master switch up
ip route replace "$POD_RANGE" via "$ADDRESS"

for parent in $CGROUPS; do
    mkdir "$parent/$BOOT_ID"
    for file in cpuset.cpus cpuset.mems; do
        if [ -e "$parent/$file" ]; then cat "$parent/$file" >"$parent/$BOOT_ID/$file"; fi
    done
    echo $$ >"$parent/$BOOT_ID/cgroup.procs"
done

exec nsenter "--net=/run/netns/$BOOT_ID" unshare --mount --uts --ipc --cgroup --pid --kill-child --mount-proc sh "$DISK/boot.sh"
