variable "image" {
  type = string
}

# A stand-in for a container service: it pulls the image and unpacks it into .run.
resource "terraform_data" "service" {
  triggers_replace = var.image

  provisioner "local-exec" {
    command     = "mkdir -p .run && crane export \"$IMAGE\" .run/image.tar && tar -xf .run/image.tar -C .run"
    environment = { IMAGE = var.image }
  }

  provisioner "local-exec" {
    when    = destroy
    command = "rm -rf .run"
  }
}

output "running" {
  value = terraform_data.service.triggers_replace
}
