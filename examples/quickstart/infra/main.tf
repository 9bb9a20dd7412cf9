variable "region" {
  type = string
}

variable "nodes" {
  type = number
}

variable "startup_delay" {
  description = "Seconds from the cluster's creation until it answers."
  type        = number
  default     = 2
}

# A stand-in for a managed cluster. It "answers" by making a file, some time after it is created.
resource "terraform_data" "cluster" {
  triggers_replace = var.region

  provisioner "local-exec" {
    command = "mkdir -p .run; (sleep ${var.startup_delay}; touch .run/${self.id}) >/dev/null 2>&1 &"
  }

  provisioner "local-exec" {
    when    = destroy
    command = "rm -rf .run"
  }
}

resource "terraform_data" "node" {
  count = var.nodes

  triggers_replace = terraform_data.cluster.id
}

output "ready_file" {
  value = "../infra/.run/${terraform_data.cluster.id}"
}

output "domain" {
  value = "${var.region}.example.com"
}

output "nodes" {
  value = length(terraform_data.node)
}
