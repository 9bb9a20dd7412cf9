variable "port" {
  type = number
}

variable "startup_delay" {
  description = "Seconds from the registry's creation until it answers."
  type        = number
  default     = 2
}

resource "terraform_data" "registry" {
  triggers_replace = "127.0.0.1:${var.port}"

  provisioner "local-exec" {
    command     = "sh registry.sh start"
    environment = { HOST = self.triggers_replace, STARTUP_DELAY = var.startup_delay }
  }

  provisioner "local-exec" {
    when    = destroy
    command = "sh registry.sh stop"
  }
}

output "host" {
  value = terraform_data.registry.triggers_replace
}
