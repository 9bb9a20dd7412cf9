//! What a dependent deletes for certain goes before its upstream deletes anything.

use super::*;

#[test]
fn a_server_goes_before_its_subnet() {
    on_both(|engine| {
        let stack = without_subnet_b(network(engine, WEB));

        let plan = stack.report(&["plan", "--out", "reviewed.plan"]).code(0);
        assert_eq!(deleted_first(&plan, "web"), [SERVER_B]);
        plan.never_says("deletion-order").stdout_has(
            "web: local_file.server[\"b\"] destroyed, because input subnets changes \
             (net: terraform_data.subnet[\"b\"] is destroyed); deleted first, before net is applied",
        );

        let apply = stack.report(&["apply", "--plan", "reviewed.plan"]).code(0);
        apply.has(&[("net", "applied"), ("web", "applied")]);
        assert_eq!(apply.changes("web"), [format!("{SERVER_B} delete")]);
        assert_eq!(servers(&stack), 1);
        assert_nothing_is_left(&stack);
    });
}

#[test]
fn auto_approve_deletes_the_furthest_dependent_first() {
    on_both(|engine| {
        let disk = indoc! {r#"
            variable "subnets" { type = map(string) }
            resource "local_file" "disk" {
              filename = "../used/${var.subnets.b}.disk"
              content  = "data"
            }
        "#};
        let stack = network(engine, WEB).layer("disk", disk).layer("apart", "");
        stack.append(
            "stack.toml",
            indoc! {r#"
                [layers.disk]
                inputs_from = ["net"]
                depends_on = ["web"]
                [layers.apart]
            "#},
        );
        stack.write("apart/main.tf", r#"output "x" { value = 1 }"#);
        let stack = without_subnet_b(stack);
        stack.write("apart/main.tf", r#"output "x" { value = 2 }"#);
        // The block is gone, and the layer takes an output that `net` does not have yet.
        stack.append("net/main.tf", r#"output "zone" { value = "z" }"#);
        stack.write(
            "disk/main.tf",
            indoc! {r#"
                variable "zone" { nullable = false }
                resource "terraform_data" "new" { input = upper(var.zone) }
            "#},
        );

        let apply = stack.apply();

        let at = |text| apply.stderr.find(text).expect(&apply.stderr);
        assert!(at("local_file.disk: Destruction") < at("server[\"b\"]: Destruction"));
        assert_eq!(
            apply.changes("disk"),
            ["local_file.disk delete", "terraform_data.new create"]
        );
        apply.has(&[("apart", "applied"), ("web", "applied")]);
        assert_nothing_is_left(&stack);
    });
}

#[test]
fn the_question_covers_the_early_deletions() {
    let stack = without_subnet_b(network(Engine::Terraform, WEB));
    let mut terminal = stack.terminal(&["apply"]);
    terminal
        .expect("deleted first")
        .expect("yes")
        .send("no")
        .code(1);
    assert_eq!(servers(&stack), 2);

    let mut terminal = stack.terminal(&["apply"]);
    terminal.expect("yes").send("yes").code(0);
    assert_eq!(servers(&stack), 1);
}

#[test]
fn a_replacement_waits_unless_it_is_to_be_deleted_first() {
    on_both(|engine| {
        let web = format!("{WEB}resource \"terraform_data\" \"own\" {{ triggers_replace = 1 }}");
        let stack = network(engine, &web);
        stack.apply();
        stack.replace("net/main.tf", "revision = 1", "revision = 2");
        stack.replace(
            "web/main.tf",
            "triggers_replace = 1",
            "triggers_replace = 2",
        );

        let plan = stack.report(&["plan"]).code(0);
        assert_eq!(deleted_first(&plan, "web"), [""; 0]);
        plan.stderr_has("deletion-order")
            .stderr_has("--delete-first");
        let unreviewed = stack.run(&["apply", "--auto-approve", "--delete-first"]);
        unreviewed.code(1).stderr_has("needs a reviewed plan");

        let plan = stack.report(&["plan", "--delete-first", "--out", "reviewed.plan"]);
        assert_eq!(deleted_first(&plan, "web"), [r#"local_file.server["a"]"#]);
        let apply = stack.report(&["apply", "--plan", "reviewed.plan"]).code(0);
        assert_eq!(apply.changes("web"), plan.changes("web"));
        assert_nothing_is_left(&stack);
    });
}

#[test]
fn the_flag_deletes_along_a_chain_whose_keys_pass_through_a_previewed_layer() {
    let servers = indoc! {r#"
        variable "subnets" { type = map(string) }
        resource "terraform_data" "server" {
          for_each = var.subnets
          provisioner "local-exec" {
            when    = destroy
            command = "! ls ../used/${self.id}.*"
          }
        }
        output "servers" { value = { for name, server in terraform_data.server : name => server.id } }
    "#};
    let stack =
        network(Engine::Terraform, servers).layer("dns", &WEB.replace("subnets", "servers"));
    stack.append("stack.toml", "[layers.dns]\ninputs_from = [\"web\"]");
    let stack = without_subnet_b(stack);
    stack
        .run(&["plan"])
        .code(0)
        .stderr_has("plan with `--delete-first`");

    let plan = stack.report(&["plan", "--delete-first", "--out", "reviewed.plan"]);
    assert_eq!(deleted_first(&plan, "dns"), [SERVER_B]);
    let apply = stack.report(&["apply", "--plan", "reviewed.plan"]).code(0);
    assert_eq!(apply.changes("dns"), plan.changes("dns"));
    assert_nothing_is_left(&stack);
}

fn the_flag_deletes_first_though_the_upstream_has_a_hook(web: &str) {
    let stack = without_subnet_b(network(Engine::Terraform, WEB)).layer("web", web);
    stack.replace(
        "stack.toml",
        "[layers.net]",
        "[layers.net]\nhooks.after_apply = [\"true\"]",
    );
    assert_eq!(deleted_first(&stack.report(&["plan"]), "web"), [""; 0]);
    stack
        .run(&["plan", "--delete-first", "--out", "reviewed.plan"])
        .code(0);
    stack.run(&["apply", "--plan", "reviewed.plan"]).code(0);
    assert_nothing_is_left(&stack);
}

cases!(
    the_flag_deletes_first_though_the_upstream_has_a_hook,
    a_block_that_is_gone("variable \"subnets\" {}"),
    keys_from_a_default(&format!(
        "{}variable \"names\" {{ default = [\"a\"] }}",
        WEB.replace(
            "= var.subnets",
            "= { for name in var.names : name => var.subnets[name] }"
        )
    )),
);

#[test]
fn a_server_that_leaves_a_deleted_subnet_can_be_deleted_first() {
    let web = indoc! {r#"
        variable "subnets" { type = map(string) }
        resource "local_file" "server" {
          filename = "../used/${var.subnets.b}.web"
          content  = "x"
        }
    "#};
    let stack = without_subnet_b(network(Engine::Terraform, web));
    stack.replace("web/main.tf", "${var.subnets.b}", "elsewhere");

    stack
        .run(&["plan", "--delete-first", "--out", "reviewed.plan"])
        .code(0);
    stack.run(&["apply", "--plan", "reviewed.plan"]).code(0);
}

#[test]
fn hooks_run_around_an_early_deletion_and_can_refuse_it() {
    let stack = network(Engine::Terraform, WEB);
    stack.append(
        "stack.toml",
        indoc! {r#"
            hooks.before_apply = ["echo before >> ../log; test ! -e ../refuse"]
            hooks.after_apply = ["echo after >> ../log"]
        "#},
    );
    let stack = without_subnet_b(stack).file("refuse", "");

    let refused = stack.report(&["apply", "--auto-approve"]).code(1);
    refused.has(&[("net", "failed"), ("web", "skipped")]);
    assert_eq!(servers(&stack), 2);

    std::fs::remove_file(stack.path("refuse")).unwrap();
    stack.write("log", "");
    stack.apply();
    assert_eq!(stack.read("log"), "before\nafter\n");
}

#[test]
fn nothing_is_deleted_for_an_upstream_whose_hook_refuses() {
    let stack = without_subnet_b(network(Engine::Terraform, WEB));
    stack.replace(
        "stack.toml",
        "[layers.net]",
        "[layers.net]\nhooks.before_apply = [\"false\"]",
    );
    let apply = stack.report(&["apply", "--auto-approve"]).code(1);
    apply.has(&[("net", "failed")]);
    assert_eq!(servers(&stack), 2);
}

#[test]
fn a_failed_upstream_leaves_the_deletions_in_the_report() {
    let stack = without_subnet_b(network(Engine::Terraform, WEB));
    let subnet = stack.output("net.subnets")["b"]
        .as_str()
        .unwrap()
        .to_owned();
    stack.write(&format!("used/{subnet}.stranger"), "");

    let apply = stack.report(&["apply", "--auto-approve"]).code(1);

    apply.has(&[("net", "failed"), ("web", "skipped")]);
    assert_eq!(apply.changes("web"), [format!("{SERVER_B} delete")]);
}

#[test]
fn a_stack_with_nothing_to_delete_early_is_planned_once() {
    let stack = Project::chain(Engine::Terraform);
    stack.apply();
    stack.replace("infra/main.tf", r#"default = "1""#, r#"default = "2""#);
    let calls = stack.shim("");
    stack
        .report(&["apply", "--auto-approve", "--jobs", "1"])
        .code(0);
    let plans = calls
        .all()
        .into_iter()
        .filter(|call| call.subcommand == "plan");
    assert_eq!(plans.count(), 3);
}

#[test]
fn delete_first_spares_what_takes_nothing_from_a_deleted_resource() {
    let db =
        "variable \"vpc\" {}\nresource \"terraform_data\" \"db\" { triggers_replace = var.vpc }";
    let stack = network(Engine::Terraform, &format!("{WEB}{db}"));
    stack.append(
        "net/main.tf",
        indoc! {r#"
            resource "terraform_data" "vpc" { input = { name = "main", tag = "old" } }
            output "vpc" { value = terraform_data.vpc.output.name }
        "#},
    );
    let stack = without_subnet_b(stack);
    stack.replace("net/main.tf", "\"old\"", "\"new\"");

    let plan = stack.report(&["plan", "--delete-first"]).code(0);

    assert!(
        plan.changes("web")
            .contains(&"terraform_data.db delete,create".to_owned())
    );
    assert_eq!(deleted_first(&plan, "web"), [SERVER_B]);
}

#[test]
fn a_layer_that_loses_its_edge_still_goes_before_its_former_upstream() {
    let stack = without_subnet_b(network(Engine::Terraform, WEB))
        .manifest("[layers.net]\n[layers.web]")
        .layer("web", "output \"empty\" { value = true }");
    stack.run(&["plan"]).code(0);
    stack
        .run(&["apply", "--auto-approve", "--jobs", "1"])
        .code(0);
    assert_eq!(servers(&stack), 0);
}
