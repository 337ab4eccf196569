#!/bin/sh
# Runs in the host's namespaces, and writes how the command has ended to descriptor 3. A command that changes the node is
# kept apart from its pod, and leaves its end in a folder, so that a later pod can follow it.
seconds=$1 mode=$2 NODE=$3 boot=$4 folder=/run/taintctl/$5 command=$6
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/run/current-system/sw/bin HOME=/root
export NODE PATH HOME

tell() {
    echo "$*" >&3
    exit 0
}

read -r this_boot </proc/sys/kernel/random/boot_id || exit
[ "$this_boot" = "$boot" ] || tell rebooted

if [ "$mode" = ask ]; then
    sh -c "$command" </dev/null 3>&-
    tell "exit $?"
fi

# Whoever makes the file pid decides, once for this boot, whether the command runs.
# shellcheck disable=SC2016
supervisor='folder=${0%/*} seconds=$1
(set -C && echo $$ >"$folder/pid") 2>/dev/null || exit 0
command=$(cat "$folder/command" && echo .) || exit 0
rm "$folder/command"
began=$(date +%s)
timeout -k 5 "$seconds" sh -c "${command%.}" </dev/null >>"$folder/log" 2>&1 &
group=$!
wait "$group"
code=$?
end="exit $code"
case $code in 129 | 130 | 137 | 143) end=killed ;; esac
if [ "$code" != 0 ] && [ $(($(date +%s) - began)) -ge "$seconds" ]; then
    kill -9 "-$group" 2>/dev/null
    end=timed-out
fi
echo "$end" >"$folder/end"'

(umask 077 && mkdir -p "$folder" && : >>"$folder/log") || exit
if [ -n "$seconds" ] && [ ! -e "$folder/pid" ]; then
    printf %s "$command" >"$folder/command" && printf %s "$supervisor" >"$folder/supervisor" || exit
    if [ -d /run/systemd/system ] && command -v systemd-run >/dev/null; then
        # An upgrade of the container runtime can kill this pod, and not a unit.
        systemd-run --quiet --unit="taintctl-${folder##*/}" --property=KillMode=process \
            env "NODE=$NODE" "PATH=$PATH" "HOME=$HOME" sh "$folder/supervisor" "$seconds" 3>&-
    else
        sh "$folder/supervisor" "$seconds" </dev/null >/dev/null 2>&1 3>&- &
    fi
    for _ in $(seq 100); do
        [ -e "$folder/pid" ] || sleep 0.1
    done
fi
(set -C && echo never >"$folder/pid") 2>/dev/null && rm -f "$folder/command"

exec 4<"$folder/log"
while :; do
    pid=$(cat "$folder/pid")
    [ "$pid" != never ] || tell not-begun
    is_alive=true
    [ -z "$pid" ] || kill -0 "$pid" 2>/dev/null || is_alive=false
    end=$(cat "$folder/end" 2>/dev/null)
    cat <&4
    [ -z "$end" ] || tell "$end"
    $is_alive || tell killed
    sleep 0.2
done
