variable "ready_file" {
  type = string
}

# Like a real namespace, this cannot be made until the cluster answers.
resource "terraform_data" "namespace" {
  input            = "shop"
  triggers_replace = var.ready_file

  provisioner "local-exec" {
    command     = "cat \"$READY_FILE\""
    environment = { READY_FILE = var.ready_file }
  }
}

output "namespace" {
  value = terraform_data.namespace.output
}
