resource "kubernetes_namespace_v1" "this" {
  metadata {
    name = var.namespace_name
  }

  timeouts {
    delete = "60s"
  }
}

resource "kubernetes_secret_v1" "api_access" {
  metadata {
    name      = "api-access"
    namespace = kubernetes_namespace_v1.this.metadata[0].name
  }

  data = {
    token = random_password.token.result
  }
}

resource "kubernetes_manifest" "widget_crd" {
  manifest = {
    apiVersion = "apiextensions.k8s.io/v1"
    kind       = "CustomResourceDefinition"
    metadata   = { name = "widgets.shop.example.com" }
    spec = {
      group = "shop.example.com"
      scope = "Namespaced"
      names = { kind = "Widget", plural = "widgets", singular = "widget" }
      versions = [{
        name    = "v1"
        served  = true
        storage = true
        schema = {
          openAPIV3Schema = {
            type = "object"
            properties = {
              spec = {
                type = "object"
                properties = {
                  size       = { type = "integer" }
                  secretName = { type = "string" }
                }
              }
            }
          }
        }
      }]
    }
  }

  wait {
    condition {
      type   = "Established"
      status = "True"
    }
  }
}
