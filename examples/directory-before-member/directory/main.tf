variable "url" {
  type = string
}

variable "startup_delay" {
  description = "Seconds from the directory's creation until it answers."
  type        = number
  default     = 2
}

resource "terraform_data" "directory" {
  triggers_replace = var.url

  provisioner "local-exec" {
    command     = "sh directory.sh start"
    environment = { URL = var.url, STARTUP_DELAY = var.startup_delay }
  }

  provisioner "local-exec" {
    when    = destroy
    command = "sh directory.sh stop"
  }
}
