#!/bin/sh
# reboot, systemctl and systemd-run, as far as a roll uses them.
case ${0##*/} in
reboot) NODE=$(hostname) exec sh /run/reboot.sh ;;
systemctl) [ "$*" = reboot ] && exec reboot ;;
systemd-run)
    while [ "${1#--}" != "$1" ]; do shift; done
    # As a unit would, the command leaves the caller's cgroups, and so outlives its container.
    for members in /sys/fs/cgroup/*/cgroup.procs; do echo $$ >"$members"; done
    setsid "$@" </dev/null >/dev/null 2>&1 &
    ;;
esac
