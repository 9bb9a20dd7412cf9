#!/bin/sh
# Starts or stops a registry at HOST, which answers after STARTUP_DELAY seconds. Linux only.
set -eu

start() {
  command -v docker-registry >/dev/null || { echo "docker-registry is not on PATH" >&2; exit 1; }
  mkdir -p .run/data
  cd .run
  cat >config.yml <<EOF
version: 0.1
storage: { filesystem: { rootdirectory: "$PWD/data" } }
http: { addr: "$HOST" }
EOF
  # shellcheck disable=SC2016 # The inner shell expands these.
  setsid sh -c 'sleep "$STARTUP_DELAY"; exec "$@"' sh docker-registry serve config.yml </dev/null >log 2>&1 &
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
