#!/bin/sh
# A node's first process. Only /var/lib and /var/log, which are on its disk, outlast a reboot.
set -eu

hostname "$NODE"
ip link set lo up
ip address add "$ADDRESS/24" dev eth0
ip link set eth0 up
ip route add default via "$ROUTER"

mount --bind "$DISK/lib" /var/lib
mount --bind "$DISK/log" /var/log
mount -t tmpfs run /run
mount --bind /dev/null /dev/kmsg
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs cgroups /sys/fs/cgroup
for hierarchy in $HIERARCHIES; do
    mkdir "/sys/fs/cgroup/${hierarchy#name=}"
    mount -t cgroup -o "$hierarchy" cgroup "/sys/fs/cgroup/${hierarchy#name=}"
done

# The machine's own kernel settings are out of reach. A kubelet writes those that it does not find as it wants them, so
# it is shown files that say so.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
show() {
    stand_in=$(mktemp -p /run)
    echo "$2" >"$stand_in"
    mount --bind "$stand_in" "/proc/sys/$1"
}
show kernel/keys/root_maxbytes 25000000
show kernel/keys/root_maxkeys 1000000
show kernel/panic 10
show kernel/panic_on_oops 1
show kernel/random/boot_id "$BOOT_ID"
show vm/overcommit_memory 1
show vm/panic_on_oom 0

# Stand-ins, which reach no further than this node. n2 has no systemd.
mount -t tmpfs programs /usr/local/sbin
for name in reboot systemctl systemd-run; do
    install "$DISK/stand_in.sh" "/usr/local/sbin/$name"
done
echo "$REBOOT" >/run/reboot.sh
[ "$NODE" = n2 ] || mkdir -p /run/systemd/system
[ ! -e /var/lib/lab/on_boot.sh ] || sh /var/lib/lab/on_boot.sh
mount --make-rshared /

containerd --config "$DISK/containerd.toml" >>/var/log/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
[ -e /var/lib/imported ] || ctr --namespace k8s.io images import "$IMAGE_FILE"
touch /var/lib/imported

# As systemd would, it starts the kubelet again whenever that ends.
while :; do
    xargs -a "$DISK/kubelet.flags" "$KUBELET" --config "$DISK/kubelet.json" --kubeconfig "$KUBECONFIG" --node-ip "$ADDRESS" \
        >>/var/log/kubelet.log 2>&1 || sleep 2
done
