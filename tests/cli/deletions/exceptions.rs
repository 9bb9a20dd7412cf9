//! Each case in which the upstream goes first after all, and no server is lost.

use super::*;

/// The plan warns with `words`, and an apply leaves both servers, since the subnet refuses to go.
#[track_caller]
fn assert_order_is_kept(stack: &Project, words: &str) {
    let plan = stack.report(&["plan"]).code(0);
    assert_eq!(deleted_first(&plan, "web"), [""; 0]);
    plan.stderr_has("deletion-order").stderr_has(words);
    assert_apply_keeps_the_servers(stack, &[]);
}

#[track_caller]
fn assert_apply_keeps_the_servers(stack: &Project, flags: &[&str]) -> Run {
    let apply = stack.report(&[&["apply", "--auto-approve"], flags].concat());
    apply.has(&[("net", "failed")]);
    assert_eq!(servers(stack), 2, "{apply}");
    apply
}

fn keys_that_rest_on(keys: &str, more: &str) {
    let web = WEB.replace("for_each = var.subnets", &format!("for_each = {keys}"));
    let stack = network(Engine::Terraform, &format!("{web}{more}")).file("web/skip", "c");
    assert_order_is_kept(&without_subnet_b(stack), "its keys rest on");
}

cases!(
    keys_that_rest_on,
    a_data_source(
        "{ for name, id in var.subnets : name => id if name != data.local_file.skip.content }",
        r#"data "local_file" "skip" { filename = "skip" }"#
    ),
    a_file(
        "local.kept",
        r#"locals { kept = { for name, id in var.subnets : name => id if name != file("skip") } }"#
    ),
);

#[test]
fn keys_from_a_previewed_layer() {
    let stack = network(Engine::Terraform, WEB)
        .manifest(indoc! {r#"
            [layers.net]
            [layers.mid]
            inputs_from = ["net"]
            [layers.web]
            inputs_from = ["mid"]
        "#})
        .layer(
            "mid",
            "variable \"subnets\" {}\noutput \"subnets\" { value = var.subnets }",
        );
    assert_order_is_kept(
        &without_subnet_b(stack),
        "`mid`, whose plan is only a preview",
    );
}

#[test]
fn an_upstream_that_is_deferred() {
    let stack = network(Engine::Terraform, WEB).layer("mid", "variable \"subnets\" {}");
    stack.append(
        "stack.toml",
        "depends_on = [\"mid\"]\n[layers.mid]\ninputs_from = [\"net\"]",
    );
    let stack = without_subnet_b(stack);
    stack.append(
        "mid/main.tf",
        indoc! {r#"
            data "local_file" "later" { filename = "not-yet" }
        "#},
    );
    assert_order_is_kept(&stack, "the upstream `mid` is deferred");
}

#[test]
fn create_before_destroy() {
    let web = WEB.replace(
        "content ",
        "lifecycle { create_before_destroy = true }\ncontent ",
    );
    let stack = without_subnet_b(network(Engine::OpenTofu, &web));
    // Only the state says so now.
    stack.write("web/main.tf", WEB);
    assert_order_is_kept(&stack, "it is `create_before_destroy`");
}

#[test]
fn a_survivor_depends_on_it() {
    let pool = r#"resource "terraform_data" "pool" { input = values(local_file.server)[*].id }"#;
    let stack = without_subnet_b(network(Engine::Terraform, &format!("{WEB}{pool}")));
    assert_order_is_kept(&stack, "`terraform_data.pool` depends on it");
}

#[test]
fn a_pending_move() {
    let web = format!("{WEB}resource \"terraform_data\" \"old\" {{}}\n");
    let stack = without_subnet_b(network(Engine::Terraform, &web));
    stack.replace("web/main.tf", "\"old\"", "\"new\"");
    stack.append(
        "web/main.tf",
        "moved {\nfrom = terraform_data.old\nto = terraform_data.new\n}",
    );
    assert_order_is_kept(&stack, "pending `moved`");
}

#[test]
fn a_targeted_plan_that_would_do_more() {
    let user = r#"resource "terraform_data" "user" { input = 1 }"#;
    let stack = without_subnet_b(network(Engine::Terraform, &format!("{WEB}{user}")));
    stack.shim(indoc! {r#"
        case "$*" in *-destroy*) exec "$ENGINE" "$@" -target=terraform_data.user ;; esac
    "#});
    assert_apply_keeps_the_servers(&stack, &[])
        .stderr_has("would also change `terraform_data.user`");
    assert!(
        stack
            .resources("web")
            .contains(&"terraform_data.user".to_owned())
    );
}

#[test]
fn a_protected_dependent() {
    let stack = without_subnet_b(network(Engine::Terraform, WEB));
    stack.append("stack.toml", "protect = true");
    let calls = stack.shim("");
    assert_apply_keeps_the_servers(&stack, &[]).stderr_has("`web` is protected");
    assert!(calls.all().iter().all(|call| call.subcommand != "apply"));
    stack
        .run(&["apply", "--auto-approve", "--unprotect", "web"])
        .code(0);
}

#[test]
fn a_dependent_whose_plan_a_hook_refuses() {
    let stack = without_subnet_b(network(Engine::Terraform, WEB));
    stack.append(
        "stack.toml",
        "hooks.after_plan = [\"false\"]\nhooks.on_failure = [\"touch ../ran\"]",
    );
    assert_apply_keeps_the_servers(&stack, &[])
        .stderr_has("nothing is deleted first: its plan failed");
    assert!(!stack.path("ran").exists());
}

#[test]
fn a_dependent_that_is_not_selected() {
    let stack = without_subnet_b(network(Engine::Terraform, WEB));
    assert_apply_keeps_the_servers(&stack, &["net"]);
    stack.run(&["plan", "net", "--out", "net.plan"]).code(0);
    assert_apply_keeps_the_servers(&stack, &["--plan", "net.plan"]);
}

#[test]
fn a_dependent_whose_other_upstream_fails() {
    let stack = network(Engine::Terraform, WEB).layer("other", "output \"x\" { value = 1 }");
    stack.append("stack.toml", "depends_on = [\"other\"]\n[layers.other]");
    let stack = without_subnet_b(stack);
    stack.append("other/main.tf", "output \"y\" { value = tonumber(\"y\") }");
    assert_apply_keeps_the_servers(&stack, &[]).has(&[("other", "failed"), ("web", "skipped")]);
}

#[test]
fn a_dependent_that_a_saved_plan_has_already_skipped() {
    let stack = network(Engine::Terraform, WEB).layer("other", "output \"x\" { value = 1 }");
    stack.replace("stack.toml", "[layers.net]", "[layers.other]\n[layers.net]");
    stack.append("stack.toml", "depends_on = [\"other\"]");
    let stack = without_subnet_b(stack).layer("other", "output \"x\" { value = 2 }");
    stack.run(&["plan", "--out", "reviewed.plan"]).code(0);
    stack.shim(r#"[ "$LAYER $SUBCOMMAND" != "other apply" ] || exit 1"#);
    assert_apply_keeps_the_servers(&stack, &["--plan", "reviewed.plan", "--jobs", "1"])
        .stderr_has("`other` was not applied");
}

#[test]
fn keys_that_a_hook_s_block_takes_from_a_data_source() {
    let web = WEB.replace(
        "= var.subnets",
        "= data.local_file.on.id == \"\" ? {} : var.subnets",
    );
    let stack = network(
        Engine::Terraform,
        "variable \"subnets\" { type = map(string) }",
    )
    .file(
        "web/block",
        web.split_once('\n').unwrap().1.to_owned()
            + "data \"local_file\" \"on\" { filename = \"block\" }",
    );
    stack.append(
        "stack.toml",
        r#"hooks.before_init = ["cp block generated.tf"]"#,
    );
    let stack = without_subnet_b(stack);
    std::fs::remove_file(stack.path("web/generated.tf")).unwrap();
    assert_order_is_kept(&stack, "its keys rest on");
}

#[test]
fn a_hook_that_may_write_configuration_from_an_output() {
    let stack = network(Engine::Terraform, WEB);
    stack.append("net/main.tf", r#"output "zone" { value = "z" }"#);
    stack.append(
        "stack.toml",
        r#"hooks.before_plan = [["echo", "${net.zone}"]]"#,
    );
    assert_order_is_kept(&without_subnet_b(stack), "may write the configuration");
}

#[test]
fn an_upstream_that_writes_a_var_file() {
    let stack = without_subnet_b(network(Engine::Terraform, WEB));
    stack.append(
        "net/main.tf",
        "resource \"local_file\" \"names\" {\nfilename = \"../web/names.auto.tfvars\"\ncontent = \"\"\n}",
    );
    assert_order_is_kept(&stack, "`net` changes a configuration file or a var file");
}

#[test]
fn keys_from_a_var_file_that_an_upstream_s_hook_could_rewrite() {
    let web = WEB.replace(
        "= var.subnets",
        "= { for name in var.names : name => var.subnets[name] }",
    );
    let stack = network(Engine::Terraform, &format!("{web}variable \"names\" {{}}"))
        .file("web/terraform.tfvars", r#"names = ["a", "b"]"#);
    let stack = without_subnet_b(stack).file("web/terraform.tfvars", r#"names = ["a"]"#);
    assert_eq!(deleted_first(&stack.report(&["plan"]), "web"), [SERVER_B]);
    stack.replace(
        "stack.toml",
        "[layers.net]",
        "[layers.net]\nhooks.after_apply = [\"true\"]",
    );
    assert_order_is_kept(&stack, "`net` could write a var file");
}

#[test]
fn keys_from_a_default_that_an_upstream_s_hook_overrides_in_a_new_var_file() {
    let web = WEB.replace(
        "= var.subnets",
        "= { for name in var.names : name => var.subnets[name] }",
    );
    let stack = network(
        Engine::Terraform,
        &format!("{web}variable \"names\" {{ default = [] }}"),
    );
    stack.replace(
        "stack.toml",
        "[layers.net]",
        r#"[layers.net]
        hooks.after_apply = ["echo 'names = [\"a\"]' > ../web/names.auto.tfvars"]"#,
    );
    let stack = without_subnet_b(stack);
    // As in a fresh checkout.
    std::fs::remove_file(stack.path("web/names.auto.tfvars")).unwrap();
    let applied = stack.apply();
    assert!(applied.changes("web").is_empty(), "{applied}");
}

/// `writer` goes into `net`, and gives it a provisioner.
fn keys_from_a_default_that_a_provisioner_could_override(writer: &str) {
    let web = WEB.replace(
        "= var.subnets",
        "= { for name, id in var.subnets : name => id if name != var.skip }",
    );
    let web = format!("{web}variable \"skip\" {{ default = \"c\" }}");
    let module = Project::new().file("main.tf", PROVISIONED);
    module.git(&["init", "-q"]);
    module.git(&["add", "."]);
    module.git(&["commit", "-qm", "module"]);
    let stack = network(Engine::Terraform, &web);
    let source = format!("git::file://{}", module.dir.display());
    stack.append("net/main.tf", &writer.replace("SOURCE", &source));
    assert_order_is_kept(&without_subnet_b(stack), "`net` could write a var file");
}

const PROVISIONED: &str = indoc! {r#"
    resource "terraform_data" "writer" {
      provisioner "local-exec" {
        when    = create
        command = "true"
      }
    }
"#};

cases!(
    keys_from_a_default_that_a_provisioner_could_override,
    in_the_root(PROVISIONED),
    in_a_downloaded_module(r#"module "writer" { source = "SOURCE" }"#),
);

#[test]
fn a_block_that_an_upstream_s_hook_writes() {
    let (variable, block) = WEB.split_once('\n').unwrap();
    let stack = network(Engine::Terraform, variable).file("net/block", block);
    stack.replace(
        "stack.toml",
        "[layers.net]",
        "[layers.net]\nhooks.after_apply = [\"cp block ../web/generated.tf\"]",
    );
    let stack = without_subnet_b(stack);
    // As in a fresh checkout.
    std::fs::remove_file(stack.path("web/generated.tf")).unwrap();
    assert_order_is_kept(&stack, "`net` could write its block again");
}
