terraform {
  backend "pg" {}
}

variable "hosts" {
  type = map(string)
}

resource "terraform_data" "record" {
  for_each = var.hosts

  input = each.value
}

output "records" {
  value = { for region, record in terraform_data.record : region => record.output }
}
