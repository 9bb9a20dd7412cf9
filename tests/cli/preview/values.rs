//! What a preview knows of a value that is partly unknown.

use indoc::indoc;

use super::{ID, apply_then_make_id_unknown, assert_preview_applies, defers, pair, previews};
use crate::support::{Engine, PLAN_ENCRYPTION, on_both};

#[test]
fn known_parts_arrive_intact_beside_unknown_ones() {
    on_both(|engine| {
        let outputs = indoc! {r#"
            output "all" {
              value = {
                id    = local.id
                known = { big = 123456789012345678901234567890, text = "$${x} %%{y} \"\n", none = null }
                "a.b $${k}" = [1.00000000000000000000000000000000000000001, local.id]
              }
            }
        "#};
        let down = indoc! {r#"
            variable "all" {}
            resource "terraform_data" "steady" { triggers_replace = [var.all.known, var.all["a.b $${k}"][0]] }
            resource "terraform_data" "each" {
              for_each = var.all
              input    = each.value
            }
        "#};
        let s = pair(engine, outputs, down);
        apply_then_make_id_unknown(&s);
        previews(
            &s,
            &[
                r#"terraform_data.each["a.b $${k}"] update"#,
                r#"terraform_data.each["id"] update"#,
            ],
        );
        assert_preview_applies(&s);
    });
}

#[test]
fn only_the_variable_says_what_is_sensitive() {
    on_both(|engine| {
        let outputs = indoc! {r#"
            output "plain" {
              value     = { id = local.id, name = "correct-horse" }
              sensitive = true
            }
            output "secret" { value = { id = local.id, name = "battery-staple" } }
        "#};
        let down = indoc! {r#"
            variable "plain" {}
            variable "secret" { sensitive = true }
            resource "terraform_data" "plain" { input = var.plain.name }
            resource "terraform_data" "secret" { input = var.secret.name }
            output "length" { value = length(var.plain.name) }
        "#};
        let s = pair(engine, outputs, down);
        previews(
            &s,
            &[
                "terraform_data.plain create",
                "terraform_data.secret create",
            ],
        )
        .never_says("correct-horse");
        apply_then_make_id_unknown(&s);
        previews(&s, &[]);
    });
}

const SET: &str = r#"output "names" { value = toset(["zzz", local.id]) }"#;
/// The id sorts first in the real set, but plan JSON lists the unknown last.
const READS_SET: &str = indoc! {r#"
    variable "names" { type = list(string) }
    resource "terraform_data" "first" { triggers_replace = var.names[0] }
    resource "terraform_data" "last" { triggers_replace = var.names[1] }
"#};
const BOTH_REPLACED: &[&str] = &[
    "terraform_data.first delete,create",
    "terraform_data.last delete,create",
];

#[test]
fn a_set_with_an_unknown_in_it_has_no_known_order() {
    on_both(|engine| {
        let s = pair(
            engine,
            r#"output "names" { value = toset(["x", "zzz"]) }"#,
            READS_SET,
        );
        s.apply();
        s.replace("up/main.tf", r#"["x", "zzz"]"#, r#"["x", local.id]"#);
        s.replace("up/main.tf", r#""first""#, r#""second""#);
        previews(&s, BOTH_REPLACED);
        assert_preview_applies(&s);
    });
}

#[test]
fn a_set_keeps_its_known_parts_for_a_variable_that_is_a_set() {
    on_both(|engine| {
        let outputs = r#"output "hosts" { value = toset([for name in ["a", "b"] : { name = name, id = local.id }]) }"#;
        let down = indoc! {r#"
            variable "hosts" { type = set(object({ name = string, id = string })) }
            resource "terraform_data" "y" {
              for_each = { for host in var.hosts : host.name => host.id }
              input    = each.value
            }
        "#};
        let s = pair(engine, outputs, down);
        previews(
            &s,
            &[
                r#"terraform_data.y["a"] create"#,
                r#"terraform_data.y["b"] create"#,
            ],
        );
        assert_preview_applies(&s);
    });
}

const MIXED: &str = r#"output "tags" { value = { id = local.id, size = 3 } }"#;
const READS_MIXED: &str = indoc! {r#"
    variable "tags" { type = map(any) }
    resource "terraform_data" "size" { triggers_replace = var.tags.size }
"#};

#[test]
fn an_unknown_string_still_makes_the_rest_of_a_map_strings() {
    on_both(|engine| {
        let s = pair(engine, MIXED, READS_MIXED);
        apply_then_make_id_unknown(&s);
        previews(&s, &[]);
    });
}

#[test]
fn an_encrypted_plan_still_gives_its_outputs() {
    let s = pair(
        Engine::OpenTofu,
        &format!("{PLAN_ENCRYPTION}\n{SET}\n{MIXED}"),
        &format!("{READS_SET}{READS_MIXED}"),
    );
    apply_then_make_id_unknown(&s);
    previews(&s, BOTH_REPLACED);
    assert_preview_applies(&s);
}

#[test]
fn an_unknown_that_cannot_be_null_decides_a_count() {
    on_both(|engine| {
        let down = indoc! {r#"
            variable "id" { type = string }
            resource "terraform_data" "y" { count = var.id != null ? 1 : 0 }
        "#};
        let s = pair(engine, ID, down);
        if Engine::oldest() && engine == Engine::Terraform {
            // Before 1.6 no unknown was known not to be null, in one root either.
            defers(&s, "count");
        } else {
            previews(&s, &["terraform_data.y[0] create"]);
        }
        s.replace(
            "up/main.tf",
            "value = local.id",
            r#"value = local.id == "a" ? null : local.id"#,
        );
        defers(&s, "count");
    });
}

#[test]
fn unknown_collections_fit_every_type_that_their_json_would() {
    on_both(|engine| {
        let outputs = indoc! {r#"
            output "pair" { value = split("/", "${local.id}/b") }
            output "named" { value = zipmap(split("/", substr("a/${local.id}", length(local.id) * 0, 1)), ["x"]) }
            output "set" { value = toset(split("/", local.id)) }
        "#};
        let down = indoc! {r#"
            variable "pair" { type = tuple([string, string]) }
            variable "named" { type = object({ a = string, b = optional(string, "b") }) }
            variable "set" {}
            resource "terraform_data" "y" { input = [var.pair[1], var.named.b, var.set[0]] }
        "#};
        let s = pair(engine, outputs, down);
        previews(&s, &["terraform_data.y create"]);
        assert_preview_applies(&s);
    });
}

#[test]
fn the_start_of_an_unknown_string_is_known_as_in_one_root() {
    on_both(|engine| {
        let down = indoc! {r#"
            variable "arn" { type = string }
            variable "url" { type = string }
            resource "terraform_data" "policy" { count = var.arn != "" ? 1 : 0 }
            resource "terraform_data" "secure" { count = startswith(var.url, "https://arn:") ? 1 : 0 }
        "#};
        let s = pair(
            engine,
            r#"output "arn" { value = "arn:${local.id}:role" }"#,
            down,
        );
        s.append("stack.toml", r#"inputs.url = "https://${up.arn}/path""#);
        // Terraform has known how a string begins since 1.6.
        if Engine::oldest() && engine == Engine::Terraform {
            defers(&s, "Invalid count argument");
            return;
        }
        previews(
            &s,
            &[
                "terraform_data.policy[0] create",
                "terraform_data.secure[0] create",
            ],
        );
        assert_preview_applies(&s);

        // What follows the unknown is no part of how it begins.
        s.replace("up/main.tf", r#""first""#, r#""second""#);
        s.replace("down/main.tf", "https://arn:", "https://arn:/path");
        defers(&s, "Invalid count argument");
    });
}
