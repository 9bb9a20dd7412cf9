terraform {
  required_providers {
    random = { source = "hashicorp/random", version = "~> 3.9" }
  }
}

variable "port" {
  type = number
}

variable "startup_delay" {
  description = "Seconds from the server's creation until it answers."
  type        = number
  default     = 2
}

resource "random_password" "admin" {
  length  = 32
  special = false
}

resource "terraform_data" "server" {
  triggers_replace = { host = "127.0.0.1", port = var.port }

  provisioner "local-exec" {
    command     = "sh server.sh start"
    environment = { PORT = var.port, PASSWORD = random_password.admin.result, STARTUP_DELAY = var.startup_delay }
  }

  provisioner "local-exec" {
    when    = destroy
    command = "sh server.sh stop"
  }
}

output "host" {
  value = terraform_data.server.triggers_replace.host
}

output "port" {
  value = terraform_data.server.triggers_replace.port
}

output "password" {
  value     = random_password.admin.result
  sensitive = true
}
