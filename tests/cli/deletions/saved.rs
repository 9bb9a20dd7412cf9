//! Early deletions when each layer of a saved plan is applied by a job of its own.

use super::*;

fn planned(engine: Engine) -> Project {
    let stack = without_subnet_b(network(engine, WEB));
    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);
    stack
}

/// Runs one layer's job with none of stackctl's own files, as in a fresh checkout.
fn job(stack: &Project, layer: &str) -> Run {
    std::fs::remove_dir_all(stack.path(".stackctl")).unwrap();
    stack.report(&["apply", "--plan", "reviewed.plan", layer])
}

#[test]
fn they_belong_to_the_upstream_s_job_and_count_as_progress() {
    let stack = planned(Engine::OpenTofu);
    let subnet = stack.output("net.subnets")["b"]
        .as_str()
        .unwrap()
        .to_owned();
    let stranger = format!("used/{subnet}.stranger");
    stack.write(&stranger, "");
    let failed = job(&stack, "net").code(1);
    assert!(
        failed
            .reason("net")
            .ends_with(&format!("deleted first in web: `{SERVER_B}`"))
    );
    std::fs::remove_file(stack.path(&stranger)).unwrap();
    assert_eq!(servers(&stack), 1);

    job(&stack, "web").code(1).stderr_has("upstream-pending");
    job(&stack, "net").code(0).never_says("deleting");
    job(&stack, "web").code(0).has(&[("web", "unchanged")]);
    assert_nothing_is_left(&stack);
}

#[test]
fn a_whole_rerun_accepts_them() {
    let stack = planned(Engine::Terraform);
    stack.shim(r#"[ "$LAYER $SUBCOMMAND" != "net apply" ] || exit 1"#);
    stack.run(&["apply", "--plan", "reviewed.plan"]).code(1);
    assert_eq!(servers(&stack), 1);

    stack.shim("");
    std::fs::remove_dir_all(stack.path(".stackctl")).unwrap();
    stack.run(&["apply", "--plan", "reviewed.plan"]).code(0);
    assert_nothing_is_left(&stack);
}

#[test]
fn the_upstream_s_job_checks_the_dependent_s_fingerprint() {
    let stack = planned(Engine::Terraform);
    stack.append("web/main.tf", "# edited");
    job(&stack, "net")
        .code(1)
        .stderr_has("the plan of `web` is stale: its source file `main.tf` has changed");
    assert_eq!(servers(&stack), 2);
}

#[test]
fn the_flag_cannot_be_added_to_a_plan_that_was_reviewed_without_it() {
    let stack = planned(Engine::Terraform);
    assert!(
        std::fs::read(stack.path("reviewed.plan"))
            .unwrap()
            .starts_with(b"stackctl-plan 2\n")
    );
    let apply = stack.run(&["apply", "--plan", "reviewed.plan", "--delete-first"]);
    apply.code(1).stderr_has("saved without `--delete-first`");
}

#[test]
fn keys_from_another_layer_count_only_once_that_is_applied() {
    let web = WEB.replace(
        "for_each = var.subnets",
        "for_each = { for name in var.names : name => var.subnets[name] }",
    );
    let stack = network(Engine::Terraform, &format!("{web}variable \"names\" {{}}"))
        .layer("names", r#"output "names" { value = ["a", "b"] }"#);
    stack.replace(
        "stack.toml",
        r#"["net"]"#,
        "[\"net\", \"names\"]\n[layers.names]",
    );
    let stack = without_subnet_b(stack).layer("names", r#"output "names" { value = ["a"] }"#);
    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);

    job(&stack, "net")
        .code(1)
        .stderr_has("`names` decides the keys, and has not been applied");
    assert_eq!(servers(&stack), 2);

    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);
    stack.run(&["apply", "--plan", "reviewed.plan"]).code(0);
}

/// `web` has a server for each of the `keys`, which it reads from the state of the layer `names`.
fn with_keys_from_a_state(keys: &str) -> Project {
    let web = WEB.replace(
        "= var.subnets",
        &format!("= {{ for name in {keys} : name => var.subnets[name] }}"),
    );
    let read = indoc! {r#"
        locals { names = data.terraform_remote_state.names.outputs }
        data "terraform_remote_state" "names" {
          backend = "local"
          config  = { path = "../names/terraform.tfstate" }
        }
    "#};
    let stack = network(Engine::Terraform, &format!("{web}{read}"))
        .layer("names", r#"output "names" { value = ["a", "b"] }"#);
    stack.append("stack.toml", "depends_on = [\"names\"]\n[layers.names]");
    without_subnet_b(stack)
}

fn keys_from_a_removed_output_count_only_once_it_is_gone(keys: &str) {
    let stack = with_keys_from_a_state(keys).layer("names", r#"output "other" { value = 1 }"#);
    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);
    job(&stack, "net")
        .code(1)
        .stderr_has("`names` decides the keys, and has not been applied");
    assert_eq!(servers(&stack), 2);
}

cases!(
    keys_from_a_removed_output_count_only_once_it_is_gone,
    by_name(r#"try(data.terraform_remote_state.names.outputs.names, ["a"])"#),
    among_all(r#"lookup(local.names, "names", ["a"])"#),
);

#[test]
fn keys_from_a_layer_whose_apply_failed_do_not_count() {
    let names = indoc! {r#"
        resource "terraform_data" "broken" {
          provisioner "local-exec" { command = "false" }
        }
        output "names" { value = ["a"] }
    "#};
    let stack = with_keys_from_a_state("local.names.names").layer("names", names);
    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);
    job(&stack, "names").code(1);
    stack
        .run(&["apply", "--plan", "reviewed.plan", "net"])
        .code(1)
        .stderr_has("`names` decides the keys, and has not been applied");
    assert_eq!(servers(&stack), 2);
}

#[test]
fn the_upstream_s_job_sees_an_import_that_came_later() {
    let stack = planned(Engine::Terraform).layer("new", "");
    let id = &stack.state("web")["resources"][0]["instances"][1]["attributes"]["id"];
    stack.write(
        "new/main.tf",
        format!("import {{\nto = local_file.x\nid = {id}\n}}"),
    );
    stack.append("stack.toml", "[layers.new]");
    job(&stack, "net")
        .code(1)
        .stderr_has("another layer imports");
    assert_eq!(servers(&stack), 2);
}

#[test]
fn a_removed_layer_goes_before_the_deletions_of_its_upstream() {
    let old = "resource \"terraform_data\" \"old\" {}";
    let stack = network(Engine::Terraform, WEB).layer("old", old);
    stack.append("stack.toml", "[layers.old]\ndepends_on = [\"web\"]");
    let stack = without_subnet_b(stack);
    stack.append("stack.toml", "removed = true");
    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);
    job(&stack, "net")
        .code(1)
        .stderr_has("`old` has to be destroyed first");

    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);
    stack.run(&["apply", "--plan", "reviewed.plan"]).code(0);
}

#[test]
fn keys_from_a_new_layer_count_once_its_remote_state_is_applied() {
    let postgres = Postgres::start();
    let web = WEB.replace(
        "for_each = var.subnets",
        "for_each = { for name in var.names : name => var.subnets[name] }",
    );
    let names = r#"variable "names" { default = ["a", "b"] }"#;
    let stack = network(Engine::Terraform, &format!("{web}{names}"));
    let stack = without_subnet_b(stack)
        .env("PG_CONN_STR", postgres.url())
        .layer("names", r#"output "names" { value = ["a"] }"#);
    stack.append("names/main.tf", "terraform {\n  backend \"pg\" {}\n}");
    stack.replace(
        "stack.toml",
        r#"["net"]"#,
        "[\"net\", \"names\"]\n[layers.names]",
    );

    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);
    stack.run(&["apply", "--plan", "reviewed.plan"]).code(0);

    assert_eq!(servers(&stack), 1);
}
