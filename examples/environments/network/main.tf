terraform {
  backend "pg" {}
}

resource "terraform_data" "subnet" {
  for_each = { eu = 0, us = 1 }

  input = cidrsubnet("10.0.0.0/8", 8, each.value)
}

output "subnets" {
  value = { for region, subnet in terraform_data.subnet : region => subnet.output }
}
