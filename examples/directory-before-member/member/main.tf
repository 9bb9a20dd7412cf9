terraform {
  required_providers {
    external = { source = "hashicorp/external", version = "~> 2.4" }
  }
}

variable "url" {
  type = string
}

data "external" "units" {
  program = ["sh", "${path.module}/units.sh", var.url]
}

# The keys come from the directory, so it has to be read at plan time.
resource "terraform_data" "membership" {
  for_each = toset(split(" ", data.external.units.result.names))

  triggers_replace = { URL = var.url, DN = "cn=server1,ou=${each.key},dc=example,dc=com" }

  provisioner "local-exec" {
    command     = "printf 'dn: %s\\nobjectClass: device\\n' \"$DN\" | ldapadd -x -H \"$URL\""
    environment = self.triggers_replace
  }

  provisioner "local-exec" {
    when        = destroy
    command     = "ldapdelete -x -H \"$URL\" \"$DN\""
    environment = self.triggers_replace
  }
}
