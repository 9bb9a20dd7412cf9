terraform {
  backend "pg" {}
}

variable "cluster" {
  type = string
}

resource "terraform_data" "app" {
  input = "shop.${var.cluster}.example.com"
}

output "host" {
  value = terraform_data.app.output
}
