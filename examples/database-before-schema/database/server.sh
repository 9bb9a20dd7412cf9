#!/bin/sh
# Starts or stops PostgreSQL on PORT, which answers after STARTUP_DELAY seconds. Linux only.
set -eu

start() {
  # PostgreSQL does not run as root, so its data goes where another user can reach it.
  folder=$(mktemp -d /tmp/stackctl-example.XXXXXX)
  mkdir -p .run
  ln -s "$folder" .run/server
  cd "$folder"
  printf '%s\n' "$PASSWORD" >password
  set -- env -u PASSWORD
  if [ "$(id -u)" = 0 ]; then
    chown -R nobody .
    set -- "$@" setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups
  fi
  "$@" initdb -D data -U postgres --auth scram-sha-256 --pwfile password --no-locale --no-sync >log
  rm password
  # shellcheck disable=SC2016 # The inner shell expands these.
  setsid "$@" sh -c 'sleep "$STARTUP_DELAY"; exec postgres -D data -h 127.0.0.1 -p "$PORT" -k ""' </dev/null >log 2>&1 &
  echo $! >pid
}

# After a reboot, the number may be another process's.
is_running() {
  [ -f "$folder/pid" ] && ps -o args= -p "$(cat "$folder/pid")" | grep -q 'postgres -D data'
}

stop() {
  folder=$(readlink .run/server) || return 0
  if is_running; then kill -TERM "-$(cat "$folder/pid")"; fi
  while is_running; do sleep 0.1; done
  rm -rf "$folder" .run
}

stop
if [ "$1" = start ]; then start; fi
