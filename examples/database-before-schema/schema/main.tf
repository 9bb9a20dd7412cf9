terraform {
  required_providers {
    postgresql = { source = "cyrilgdn/postgresql", version = "~> 1.26" }
  }
}

variable "host" {
  type = string
}

variable "port" {
  type = number
}

variable "password" {
  type      = string
  sensitive = true
}

provider "postgresql" {
  host     = var.host
  port     = var.port
  username = "postgres"
  password = var.password
  sslmode  = "disable"
}

resource "postgresql_role" "shop" {
  name = "shop"
}

resource "postgresql_schema" "orders" {
  name  = "orders"
  owner = postgresql_role.shop.name
}
