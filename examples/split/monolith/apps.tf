locals {
  networks = [
    for i, name in var.network_names : {
      name = name
      vlan = random_integer.vlan[name].result
      cidr = cidrsubnet("10.40.0.0/16", 8, i)
    }
  ]
}

# Planning this needs a live API that already serves the Widget CRD.
resource "kubernetes_manifest" "widget" {
  manifest = {
    apiVersion = "shop.example.com/v1"
    kind       = "Widget"
    metadata   = { name = "demo", namespace = kubernetes_namespace_v1.this.metadata[0].name }
    spec       = { size = length(local.networks), secretName = kubernetes_secret_v1.api_access.metadata[0].name }
  }

  depends_on = [kubernetes_manifest.widget_crd]
}

resource "kubernetes_config_map_v1" "networks" {
  metadata {
    name      = "networks"
    namespace = kubernetes_namespace_v1.this.metadata[0].name
  }

  data = {
    "networks.conf" = templatefile("${path.module}/networks.tftpl", { networks = local.networks })
  }
}

resource "helm_release" "greeter" {
  name      = "greeter"
  chart     = "${path.module}/chart"
  namespace = kubernetes_namespace_v1.this.metadata[0].name
  timeout   = 60
  values    = [yamlencode({ networks = local.networks[*].name })]
}
