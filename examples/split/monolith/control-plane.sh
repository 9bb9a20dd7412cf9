#!/bin/sh
# Starts or stops a loopback-only control plane. Settings come from the
# environment; see terraform_data.control_plane. Linux only.
# shellcheck disable=SC2016 # The inner shells expand what is in single quotes.
set -eu

# True while the pid belongs to a live process working in our folder.
ours() {
  [ "$(readlink "/proc/$1/cwd" 2>/dev/null)" = "$(pwd -P)" ]
}

# Own session and no inherited pipes, so that the daemon neither holds the
# provisioner open nor receives a Ctrl-C meant for Terraform.
spawn() {
  name=$1
  shift
  setsid "$@" </dev/null >"$name.log" 2>&1 &
  echo $! >"$name.pid"
}

halt() {
  [ -f "$1.pid" ] || return 0
  pid=$(cat "$1.pid")
  # The data is thrown away, so no graceful shutdown. The pid leads its own
  # process group, which also holds the start-up delay's sleep.
  if ours "$pid"; then kill -KILL "-$pid"; fi
  while ours "$pid"; do sleep 0.1; done
  rm -f "$1.pid" "$1.log"
}

stop() {
  halt controller-manager
  halt apiserver
  halt etcd
  rm -rf etcd-data
}

start() {
  for program in setsid curl etcd kube-apiserver kube-controller-manager; do
    command -v "$program" >/dev/null || { echo "$program is not on PATH" >&2; exit 1; }
  done

  # Terraform skips the destroy provisioner of a tainted resource.
  stop

  etcd_url="http://127.0.0.1:$ETCD_CLIENT_PORT"
  peer_url="http://127.0.0.1:$ETCD_PEER_PORT"

  spawn etcd etcd --name example --data-dir etcd-data \
    --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" \
    --listen-peer-urls "$peer_url" --initial-advertise-peer-urls "$peer_url" \
    --initial-cluster "example=$peer_url"

  spawn apiserver sh -c 'sleep "$STARTUP_DELAY"; exec "$@"' sh \
    kube-apiserver --etcd-servers "$etcd_url" \
    --bind-address 127.0.0.1 --secure-port "$API_PORT" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --tls-cert-file server.crt --tls-private-key-file server.key \
    --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-account-issuer "https://127.0.0.1:$API_PORT" \
    --service-account-key-file sa.key --service-account-signing-key-file sa.key \
    --service-cluster-ip-range 10.96.0.0/24

  [ "$CONTROLLER_MANAGER" = true ] || return 0

  # The controller manager exits if the API stays away, so hold it back.
  spawn controller-manager sh -c '
    until curl -fs --noproxy "*" -m 2 --cacert ca.crt "https://127.0.0.1:$API_PORT/readyz"; do
      sleep 0.5
    done
    exec "$@"' sh \
    kube-controller-manager --kubeconfig kubeconfig --controllers namespace \
    --leader-elect=false --secure-port 0
}

case "${1:-}" in
  start) cd "$WORK_DIR"; start ;;
  stop) cd "$WORK_DIR" 2>/dev/null || exit 0; stop ;;
  *) echo "usage: $0 start|stop" >&2; exit 2 ;;
esac
