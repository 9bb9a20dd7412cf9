//! A plan takes one engine call, and says all that `-json` and `show` would have said.

use indoc::{formatdoc, indoc};

use super::{ID, pair};
use crate::support::*;

const VALUES: &str = indoc! {r#"
    variable "step" { default = 1 }
    locals {
      odd = {
        numbers = [0, -1, 0.1, 0.5, 1e20, 1 / 3, 9223372036854775809, var.step]
        texts   = ["", "0.1", "é\n\"$${", "${terraform_data.each[0].id}-x"]
        empty   = [null, [], {}, toset([]), tostring(null)]
        set     = toset(["b", "a", terraform_data.each[0].id])
      }
      secrets = { whole = sensitive({ a = "one" }), part = ["two", sensitive("six")] }
    }
    resource "terraform_data" "each" {
      count            = 12 - var.step
      triggers_replace = { step = [count.index == 0 ? var.step : 0] }
      lifecycle { create_before_destroy = true }
    }
    resource "terraform_data" "odd" { input = local.odd }
    resource "terraform_data" "secrets" { input = local.secrets }
    module "child" {
      source   = "../child"
      for_each = toset(["b", "a.b[\"c\"]"])
    }
    resource "random_password" "p" { length = 20 + var.step }
    output "odd" {
      value     = local.secrets
      sensitive = true
    }
    output "public" { value = local.odd }
    output "none" { value = null }
"#};

const FILE: &str = indoc! {r#"
    resource "local_sensitive_file" "f" {
      filename = "first.txt"
      content  = "canary-first-secret"
    }
"#};

const MOVES: &str = indoc! {r#"
    moved {
      from = module.child
      to   = module.moved
    }
    import {
      to = terraform_data.imported
      id = "from-outside"
    }
    resource "terraform_data" "imported" {}
"#};

#[test]
fn the_plan_file_says_what_show_would() {
    on_both(|engine| {
        let s = Project::on(engine)
            .manifest("[layers.a]")
            .layer("a", VALUES)
            .file("a/file.tf", FILE)
            .layer("child", r#"resource "terraform_data" "x" {}"#);
        let shown = ShownPlans::keep_with_diffs(&s);
        // Terraform 1.5.7 leaves a provider's own sensitive attributes unmarked.
        let marks_secrets = !(Engine::oldest() && engine == Engine::Terraform);
        let plan = |args: &[&str], is_enough: bool| {
            shown.calls.clear();
            s.run(&[&["plan", "--out", "p"], args].concat()).code(0);
            assert_eq!(shown.assert_same_as("p"), 1);
            let mut calls = shown.calls.of("a");
            calls.retain(|call| call != "init");
            let expected: &[&str] = if is_enough && marks_secrets {
                &["plan"]
            } else {
                &["plan", "show"]
            };
            assert_eq!(calls, expected, "{args:?}");
        };
        plan(&[], true);
        s.run(&["apply", "--plan", "p"]).code(0);

        // The file is replaced, and the old one shows that its content is sensitive.
        s.replace("a/main.tf", "default = 1", "default = 2");
        s.replace("a/main.tf", r#"module "child""#, r#"module "moved""#);
        s.write("a/moves.tf", MOVES);
        s.replace("a/file.tf", "first.txt", "second.txt");
        plan(&[], true);

        // No engine marks the new content of a replacement.
        s.replace("a/file.tf", "first-secret", "second-secret");
        plan(&[], false);

        std::fs::remove_file(s.path("a/first.txt")).unwrap();
        plan(&["--destroy"], true);
    });
}

#[test]
fn a_preview_and_a_plan_that_defers_take_one_call_each() {
    let down = indoc! {r#"
        variable "id" {}
        resource "terraform_data" "y" { input = var.id }
    "#};
    let s = pair(Engine::OpenTofu, ID, down);
    let shown = ShownPlans::keep_with_diffs(&s);
    s.report(&["plan", "--out", "p"])
        .code(0)
        .has(&[("down", "previewed")]);
    assert_eq!(shown.assert_same_as("p"), 2);
    assert_eq!(shown.calls.of("down"), ["plan"]);

    shown.calls.clear();
    s.replace("down/main.tf", "input = var.id", "count = length(var.id)");
    s.report(&["plan"]).code(0).has(&[("down", "deferred")]);
    assert_eq!(shown.calls.of("down"), ["plan"]);
}

/// `plan` reads the engine's text, and `apply --auto-approve` reads its JSON.
#[test]
fn errors_and_warnings_are_the_same_as_under_json() {
    let secret = "canary one  canary two  canary three  canary four";
    let root = formatdoc! {r#"
        variable "token" {{ sensitive = true }}
        variable "none" {{ default = 0 }}
        locals {{ sizes = [1, 2] }}
        check "size" {{
          assert {{
            condition = (
              local.sizes[0] > 5
            )
            error_message = "{0}\n\nError: it is small\n  indented"
          }}
        }}
        resource "terraform_data" "x" {{
          lifecycle {{
            precondition {{
              condition     = length(local.sizes) == var.none
              error_message = "This message is long enough to wrap: ${{nonsensitive(var.token)}}."
            }}
          }}
        }}
        output "o" {{ value = element(slice(local.sizes, 0, var.none), 0) }}
        "#,
        "This sentence is wrapped. ".repeat(8).trim()
    };
    on_both(|engine| {
        let manifest = format!("[layers.a]\nprotect = true\ninputs.token = \"{secret}\"");
        let s = Project::on(engine).manifest(&manifest).layer("a", &root);
        let said = |args: &[&str]| {
            let run = s.report(args).code(1);
            run.never_says("canary");
            let layer = run.layer("a");
            let all = ["errors", "warnings"].map(|kind| layer[kind].as_array().cloned());
            let mut all: Vec<_> = all
                .iter()
                .flatten()
                .flatten()
                .map(|it| it.to_string())
                .collect();
            all.sort();
            all
        };
        let as_text = said(&["plan"]);
        assert_eq!(as_text.len(), 3, "{as_text:#?}");
        assert_eq!(as_text, said(&["apply", "--auto-approve"]));
    });
}

#[test]
fn a_broken_var_file_fails_the_plan_and_is_not_quoted() {
    on_both(|engine| {
        let s = Project::on(engine)
            .manifest("[layers.a]")
            .layer("a", r#"variable "v" { default = 1 }"#)
            .file("broken.tfvars", "v = canary-secret!\n");
        for (file, streams, said) in [
            ("broken", "", "broken.tfvars line 1"),
            ("broken", "2>&1", "broken.tfvars line 1"),
            ("absent", "2>&1", "Failed to read variables file"),
        ] {
            s.shim(&format!(
                r#"[ $SUBCOMMAND != plan ] || exec "$ENGINE" "$@" -var-file=../{file}.tfvars {streams}"#
            ));
            s.run(&["plan", "-v"])
                .code(1)
                .stderr_has(said)
                .never_says("canary");
        }
    });
}

#[test]
fn a_wrapper_neither_hides_an_error_nor_adds_one() {
    let root = indoc! {r#"
        variable "size" { default = 1 }
        resource "terraform_data" "x" {
          lifecycle {
            precondition {
              condition     = var.size == 1
              error_message = "It is too large."
            }
          }
        }
    "#};
    on_both(|engine| {
        let s = Project::on(engine).manifest("[layers.a]").layer("a", root);
        s.shim(r"printf '\nError: cannot check for updates\n\nTry later.\n' >&2");
        s.report(&["plan"]).code(0).has(&[("a", "planned")]);

        s.shim(r#""$ENGINE" "$@" 2>&1 | cat; exit"#);
        s.report(&["plan"]).code(0).has(&[("a", "planned")]);
        s.run(&["plan", "--input", "a.size=2"])
            .code(1)
            .stderr_has("It is too large.");
    });
}

#[test]
fn a_warning_is_logged_only_once_the_plans_secrets_are_masked() {
    let root = indoc! {r#"
        resource "local_file" "f" {
          filename          = "f"
          sensitive_content = "canary-in-a-deprecated-argument"
        }
    "#};
    let s = Project::new().manifest("[layers.a]").layer("a", root);
    s.run(&["plan", "-v"])
        .code(0)
        .stderr_has("sensitive_content")
        .never_says("canary");
}

/// Only a plan of this root says that `local.token` is a secret.
const MARKED_TOKEN: &str = indoc! {r#"
    locals { token = lower("CANARY-IN-A-MESSAGE") }
    resource "terraform_data" "x" { input = sensitive(local.token) }
"#};

#[test]
fn a_failed_plan_that_only_the_engine_can_read_has_its_secrets_masked() {
    let root = indoc! {r#"
        resource "terraform_data" "y" {
          depends_on = [terraform_data.x]
          lifecycle {
            precondition {
              condition     = local.token == ""
              error_message = "It is ${local.token}."
            }
          }
        }
    "#};
    let s = Project::on(Engine::OpenTofu)
        .manifest("[layers.a]")
        .layer("a", &format!("{MARKED_TOKEN}{root}"))
        .file("a/encryption.tf", PLAN_ENCRYPTION);
    s.run(&["plan", "-v"])
        .code(1)
        .stderr_has("It is (sensitive value).")
        .never_says("canary");
}

#[test]
fn a_warning_s_line_that_looks_like_progress_releases_no_secret() {
    let check = indoc! {r#"
        check "token" {
          assert {
            condition     = local.token == ""
            error_message = "Bad:\napi: Reading... failed\nIt is ${local.token}."
          }
        }
    "#};
    let root = format!("{MARKED_TOKEN}{check}");
    let s = Project::new().manifest("[layers.a]").layer("a", &root);
    s.run(&["plan", "-v"])
        .code(0)
        .stderr_has("It is (sensitive value).")
        .never_says("canary");
}
