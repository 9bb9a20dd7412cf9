terraform {
  required_providers {
    external = { source = "hashicorp/external", version = "~> 2.4" }
  }
}

variable "repository" {
  type = string
}

locals {
  # The tag follows the folder's content, so the image is built again only when that changes.
  files = { for file in fileset("${path.module}/app", "**") : file => filesha256("${path.module}/app/${file}") }
  tag   = "${var.repository}:${substr(sha256(jsonencode(local.files)), 0, 12)}"
}

resource "terraform_data" "build" {
  triggers_replace = local.tag

  provisioner "local-exec" {
    command     = "tar -c app | crane append --oci-empty-base --new_layer - --new_tag \"$TAG\""
    environment = { TAG = local.tag }
  }
}

data "external" "pushed" {
  program = ["sh", "-ec", "digest=$(crane digest \"$0\"); printf '{\"digest\": \"%s\"}' \"$digest\"", local.tag]

  depends_on = [terraform_data.build]
}

output "digest" {
  value = data.external.pushed.result.digest
}
