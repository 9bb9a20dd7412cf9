terraform {
  backend "pg" {}

  required_providers {
    local = { source = "hashicorp/local", version = "~> 2.9" }
  }
}

variable "name" {
  type = string
}

variable "subnet" {
  type = string
}

variable "nodes" {
  type = number
}

# A file stands in for the cluster, so that there is something real to drift.
resource "local_file" "cluster" {
  filename = "${path.module}/.run/${var.name}"
  content  = "${var.nodes} nodes in ${var.subnet}\n"
}

output "name" {
  value = basename(local_file.cluster.filename)
}
