#!/bin/sh
# Starts or stops an LDAP server at URL, which answers after STARTUP_DELAY seconds. Linux only.
set -eu

start() {
  command -v slapd >/dev/null || { echo "slapd is not on PATH" >&2; exit 1; }
  mkdir -p .run/data
  cd .run
  # Anyone on this machine may write, which spares the example a password.
  cat >slapd.conf <<EOF
include /etc/ldap/schema/core.schema
allow update_anon
database ldif
directory data
suffix "dc=example,dc=com"
access to * by * write
EOF
  slapadd -f slapd.conf -l ../entries.ldif
  # shellcheck disable=SC2016 # The inner shell expands these.
  setsid sh -c 'sleep "$STARTUP_DELAY"; exec "$@"' sh slapd -d 0 -f slapd.conf -h "$URL" </dev/null >log 2>&1 &
  echo $! >pid
}

stop() {
  [ -f .run/pid ] || return 0
  pid=$(cat .run/pid)
  # After a reboot, the number may be another process's.
  if [ "$(readlink "/proc/$pid/cwd")" = "$(pwd -P)/.run" ]; then kill -KILL "-$pid"; fi
  rm -rf .run
}

stop
if [ "$1" = start ]; then start; fi
