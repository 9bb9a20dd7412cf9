locals {
  work_dir = abspath(var.work_dir)
  endpoint = "https://127.0.0.1:${var.api_port}"
}

resource "tls_private_key" "this" {
  for_each = toset(["ca", "server", "service_account"])

  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_self_signed_cert" "ca" {
  private_key_pem       = tls_private_key.this["ca"].private_key_pem
  is_ca_certificate     = true
  validity_period_hours = 24 * 365
  allowed_uses          = ["cert_signing", "digital_signature"]

  subject {
    common_name = "example-ca"
  }
}

resource "tls_cert_request" "server" {
  private_key_pem = tls_private_key.this["server"].private_key_pem
  ip_addresses    = ["127.0.0.1"]

  subject {
    common_name = "kube-apiserver"
  }
}

resource "tls_locally_signed_cert" "server" {
  cert_request_pem      = tls_cert_request.server.cert_request_pem
  ca_private_key_pem    = tls_private_key.this["ca"].private_key_pem
  ca_cert_pem           = tls_self_signed_cert.ca.cert_pem
  validity_period_hours = 24 * 365
  allowed_uses          = ["digital_signature", "server_auth"]
}

resource "random_password" "token" {
  length  = 32
  special = false
}

resource "random_integer" "vlan" {
  for_each = toset(var.network_names)

  min = 100
  max = 4000
}

resource "local_sensitive_file" "this" {
  for_each = {
    "ca.crt"     = tls_self_signed_cert.ca.cert_pem
    "server.crt" = tls_locally_signed_cert.server.cert_pem
    "server.key" = tls_private_key.this["server"].private_key_pem
    "sa.key"     = tls_private_key.this["service_account"].private_key_pem
    "tokens.csv" = "${random_password.token.result},admin,admin,system:masters\n"
    "kubeconfig" = yamlencode({
      apiVersion      = "v1"
      kind            = "Config"
      current-context = "example"
      clusters        = [{ name = "example", cluster = { server = local.endpoint, certificate-authority = "ca.crt" } }]
      users           = [{ name = "admin", user = { token = random_password.token.result } }]
      contexts        = [{ name = "example", context = { cluster = "example", user = "admin" } }]
    })
  }

  filename             = "${local.work_dir}/${each.key}"
  content              = each.value
  file_permission      = "0600"
  directory_permission = "0700"
}

# Like a managed cluster, this counts as created before the API answers.
resource "terraform_data" "control_plane" {
  # A destroy provisioner may only read self, so the settings live in here.
  triggers_replace = {
    WORK_DIR           = local.work_dir
    API_PORT           = tostring(var.api_port)
    ETCD_CLIENT_PORT   = tostring(var.etcd_client_port)
    ETCD_PEER_PORT     = tostring(var.etcd_peer_port)
    STARTUP_DELAY      = tostring(var.startup_delay)
    CONTROLLER_MANAGER = tostring(var.controller_manager)
    FILES_HASH         = sha256(join(",", [for file in local_sensitive_file.this : file.id]))
  }

  input = local.endpoint

  provisioner "local-exec" {
    command     = "sh '${path.module}/control-plane.sh' start"
    environment = self.triggers_replace
  }

  provisioner "local-exec" {
    when        = destroy
    command     = "sh '${path.module}/control-plane.sh' stop"
    environment = self.triggers_replace
  }
}
