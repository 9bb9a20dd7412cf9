variable "namespace" {
  type = string
}

variable "url" {
  type = string
}

variable "replicas" {
  type = number
}

resource "terraform_data" "shop" {
  input = { namespace = var.namespace, url = var.url, replicas = var.replicas }
}

output "url" {
  value = terraform_data.shop.output.url
}
