#!/bin/sh
# Exits with 0 if the host asks for a reboot, with 1 if it does not, and with 2 if it cannot tell.
has() { command -v "$1" >/dev/null; }
broken() {
    echo "$*"
    exit 2
}
export LC_ALL=C

# Debian and Flatcar write the first of these, and SUSE the last.
for file in /run/reboot-required /var/run/reboot-required /run/reboot-needed; do
    [ ! -e "$file" ] || exit 0
done

if has zypper; then
    answer=$(zypper needs-rebooting 2>&1)
    case $? in 102) exit 0 ;; 0) exit 1 ;; *) broken "zypper: $answer" ;; esac
elif has update_engine_client; then
    answer=$(update_engine_client -status 2>&1) || broken "update_engine_client: $answer"
    case $answer in *UPDATE_STATUS_UPDATED_NEED_REBOOT*) exit 0 ;; *) exit 1 ;; esac
elif [ -e /etc/debian_version ] && ! has needs-restarting; then
    exit 1
elif has needs-restarting; then
    answer=$(needs-restarting -r 2>&1) && exit 1
elif has dnf; then
    answer=$(dnf needs-restarting -r 2>&1) && exit 1
else
    broken "this host has no known signal for a reboot: use --only-if-on-host"
fi
# needs-restarting exits with 1 both for yes and for its own errors.
case $answer in *"Reboot is required"*) exit 0 ;; *) broken "needs-restarting: $answer" ;; esac
