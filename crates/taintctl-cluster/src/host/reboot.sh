#!/bin/sh
logger -t taintctl "rebooting $NODE for a roll" 2>/dev/null
if [ -d /run/systemd/system ]; then exec systemctl reboot; else exec reboot; fi
