use insta::assert_snapshot;

use super::*;

fn alone(settings: &str, main_tf: &str) -> Project {
    Project::new().manifest(&format!("[layers.app]\n{settings}\n")).layer("app", main_tf)
}

#[test]
fn backend_settings_with_no_backend_block() {
    let settings = r#"backend.conn_str = "postgres://me:hunter2@db/state""#;
    assert_snapshot!(printed(&alone(settings, ""), 1), @"");
    assert_clean(&alone("backend = {}", ""));
}

#[test]
fn what_a_hook_may_write_is_only_a_warning() {
    let project = alone("backend.path = \"a\"\ninputs.x = 1\nhooks.before_init = [\"./generate\"]", "");
    assert_eq!(codes(&project), ["no-backend-block", "unknown-variable"]);
    project.run(&["check"]).code(0).says("the `before_init` hook of `app` may write it");
}

#[test]
fn a_folder_with_no_configuration() {
    let project = Project::new().manifest("[layers.app]\ninputs.x = 1\n").file("app/main.tofu", "variable \"x\" {}");
    assert_snapshot!(printed(&project, 1), @"");
}

#[test]
fn remote_execution() {
    let root = "terraform {\n  cloud {\n    organization = \"o\"\n    workspaces { name = \"w\" }\n  }\n}\n";
    assert_snapshot!(printed(&alone("", root), 0), @"");
}

#[test]
fn a_provider_configured_from_a_resource_of_its_own_root() {
    let root = r#"resource "aws_eks_cluster" "main" {}

locals {
  host = aws_eks_cluster.main.endpoint
}

provider "kubernetes" {
  host = local.host
}
"#;
    assert_snapshot!(printed(&alone("", root), 0), @"");
}

#[test]
fn a_provider_is_traced_through_modules_and_data_sources() {
    let module = r#"variable "given" {}
        resource "a_b" "c" {}
        output "made" { value = a_b.c.id }
        output "passed" { value = var.given }"#;
    for (host, warns) in [
        ("module.local.made", true),
        ("module.local.passed", false),
        ("module.downloaded.host", true),
        ("data.a_b.late.host", true),
        ("data.a_b.early.host", false),
        ("local.circular", false),
    ] {
        let root = format!(
            r#"module "local" {{
                 source = "./m"
                 given  = "plain"
               }}
               module "downloaded" {{ source = "example/cluster/aws" }}
               data "a_b" "late" {{ depends_on = [module.local] }}
               data "a_b" "early" {{}}
               locals {{ circular = local.circular }}
               provider "helm" {{
                 kubernetes {{ host = {host} }}
               }}"#
        );
        let found = codes(&alone("", &root).layer("app/m", module));
        assert_eq!(found == ["provider-from-resource"], warns, "{host}: {found:?}");
        assert_eq!(found.len(), usize::from(warns));
    }
}
