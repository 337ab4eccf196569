#!/bin/sh
# The first process of a lab's namespaces. It sets up a network with no route out, and then runs its arguments.
set -eu

# Every file of the lab lives in memory, and goes with its mount namespace.
mount -t tmpfs lab "$TMPDIR"
mount -t tmpfs run /run
mkdir "$TMPDIR/bin"
for name in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
    ln -s /usr/sbin/xtables-legacy-multi "$TMPDIR/bin/$name"
done
PATH=$TMPDIR/bin:$PATH

ip link set lo up
ip link add switch address 02:00:00:00:ff:01 type bridge
ip address add "$ROUTER/24" dev switch
ip link set switch up
ip route add "$SERVICES" dev switch
# This setting belongs to the network namespace.
echo 1 >/proc/sys/net/ipv4/ip_forward

# The shell stays, to reap orphans.
"$@"
exit
