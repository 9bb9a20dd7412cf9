# Planning this needs a live API that already serves the Widget CRD.
resource "kubernetes_manifest" "widget" {
  manifest = {
    apiVersion = "shop.example.com/v1"
    kind       = "Widget"
    metadata   = { name = "demo", namespace = var.namespace }
    spec       = { size = length(var.networks), secretName = var.secret_name }
  }
}

resource "kubernetes_config_map_v1" "networks" {
  metadata {
    name      = "networks"
    namespace = var.namespace
  }

  data = {
    "networks.conf" = templatefile("${path.module}/networks.tftpl", { networks = var.networks })
  }
}

resource "helm_release" "greeter" {
  name      = "greeter"
  chart     = "${path.module}/chart"
  namespace = var.namespace
  timeout   = 60
  values    = [yamlencode({ networks = var.networks[*].name })]
}
