//! Terragrunt waits while stackctl runs the engine, so hooks keep their order and signals their meaning.

use indoc::indoc;
use rustix::process::Signal;

use super::*;

fn hook(kind: &str, command: &str, script: &str) -> String {
    formatdoc! {r#"
        {kind}_hook "{command}" {{
          commands = ["{command}"]
          execute  = ["sh", "-c", "cd ${{get_terragrunt_dir()}}/..; {script}"]
        }}
    "#}
}

#[test]
fn hooks_run_once_around_the_engine_and_a_failed_after_hook_runs_again() {
    let hooks = [
        hook("before", "plan", "echo before-plan >> log"),
        hook("after", "plan", "echo after-plan >> log"),
        hook("before", "apply", "echo before-apply >> log"),
        hook("after", "apply", "echo after-apply >> log; test -e fixed"),
        hook("after", "destroy", "echo after-destroy >> log"),
    ];
    let s = estate(&[]).file("net/terragrunt.hcl", unit("net", &hooks.concat(), ""));
    s.shim(r#"case $SUBCOMMAND in plan|apply) echo $SUBCOMMAND >> "$STACK/log"; esac"#);
    let log = || {
        let words = s.read("log").replace('\n', " ");
        s.write("log", "");
        words
    };
    s.run(&["apply", "--auto-approve"])
        .code(1)
        .stderr_has("Terragrunt could not finish with `net`");
    assert_eq!(
        log(),
        "before-plan plan after-plan before-apply apply after-apply "
    );
    assert_eq!(s.resources("state/net").len(), 1);

    s.write("fixed", "");
    s.apply();
    assert_eq!(
        log(),
        "before-plan plan after-plan before-apply after-apply "
    );
    s.run(&["destroy", "--auto-approve"]).code(0);
    assert_eq!(log(), "before-plan plan after-plan apply after-destroy ");
}

#[test]
fn an_init_hook_sees_real_inputs_only_and_runs_again_when_they_change() {
    let write = indoc! {r#"
        before_hook "write" {
          commands = ["init"]
          execute  = ["sh", "-c", "echo \"list = [\\\"$TF_VAR_text\\\"]\" | tee -a $HOME/written > hook.auto.tfvars"]
        }
    "#};
    let s = estate(&[("net", "")]).file(
        "app/terragrunt.hcl",
        unit("app", write, &on_net("text = dependency.net.outputs.id")),
    );
    s.apply();
    s.append("net/terragrunt.hcl", "inputs = { revision = 2 }\n");
    s.apply();
    assert_eq!(seen(&s, "app")["list"][0], s.output("net.id"));
    assert!(!s.read("../home/written").contains("unknown"));
}

#[test]
fn a_deferred_plan_runs_no_after_hook_and_a_slow_hook_is_timed_out() {
    let hooks = [
        hook("before", "plan", "touch before; test ! -e slow || sleep 60"),
        hook("after", "plan", "touch after"),
        hook("error", "plan", "touch after")
            .replace("  execute", "  on_errors = [\".*\"]\n  execute"),
    ];
    let s = estate(&[("net", "")])
        .file(
            "app/terragrunt.hcl",
            unit(
                "app",
                &hooks.concat(),
                &on_net("text = dependency.net.outputs.id"),
            ),
        )
        .file("app/provider.tf", tls_provider("var.text"));
    s.report(&["plan"]).code(0).has(&[("app", "deferred")]);
    assert!(s.path("before").exists());
    assert!(!s.path("after").exists());

    s.write("slow", "");
    s.append("stack.toml", "[layers.app]\ntimeout = \"5s\"\n");
    s.run(&["plan"]).code(1).stderr_has("timed out after 5s");
}

#[test]
fn an_upstream_that_is_evaluated_whole_is_never_rewritten_under_its_engine() {
    // With no `remote_state`, asking for its outputs prepares its folder again, and runs this hook.
    let watch = hook(
        "before",
        "output",
        "echo asked >> asked; test ! -e planning",
    );
    let net = format!(
        "terraform {{\n  source = \"../modules//thing\"\n{watch}}}\ninputs = {{ text = null }}\n"
    );
    let app = on_net("text = dependency.net.outputs.name");
    let s = estate(&[("a", &app), ("b", &app)]).file("net/terragrunt.hcl", net);
    s.apply();
    s.shim(indoc! {r#"
        if [ "$LAYER $SUBCOMMAND" = "net plan" ]; then
          touch "$STACK/planning"; sleep 2; "$ENGINE" "$@"; code=$?; rm "$STACK/planning"; exit $code
        fi
    "#});
    s.write("asked", "");
    s.run(&["plan", "--detailed-exitcode", "--jobs", "3"])
        .code(0);
    // Each dependent is located and planned. One whose early plan failed would ask a third time.
    assert_eq!(s.read("asked").lines().count(), 4);
}

#[test]
fn a_signal_reaches_the_engine_once_and_leaves_nothing_behind() {
    let slow = indoc! {r#"
        resource "terraform_data" "slow" {
          depends_on = [terraform_data.x]
          provisioner "local-exec" { command = "touch $HOME/began; sleep 60" }
        }
    "#};
    let s = estate(&[("net", "inputs = { text = null }"), ("app", &on_net(""))])
        .file("net/slow.tf", slow);
    let mut running = s.spawn_with_report(&["apply", "--auto-approve"]);
    running.until("the provisioner begins", || {
        s.outside("home/began").exists()
    });
    running.signal(Signal::INT);
    running
        .wait()
        .code(130)
        .has(&[("net", "interrupted")])
        .never_says("Two interrupts");
    assert!(
        s.resources("state/net")
            .contains(&"terraform_data.x".to_owned())
    );
    let files = walkdir::WalkDir::new(&s.dir).into_iter().flatten();
    let left: Vec<_> = files
        .filter(|file| file.file_name().to_string_lossy().contains("null-vars"))
        .collect();
    assert!(left.is_empty(), "{left:?}");
}

#[test]
fn nothing_is_deleted_first_if_an_upstream_s_hook_could_write_the_var_file_for_its_keys() {
    let repeated = indoc! {r#"
        variable "names" { default = [] }
        resource "terraform_data" "named" { for_each = toset(var.names) }
    "#};
    let hook = indoc! {r#"
        after_hook "names" {
          commands = ["apply"]
          execute  = ["sh", "-c", "echo 'names = [\"a\"]' > ${get_terragrunt_dir()}/../app/names.auto.tfvars"]
        }
    "#};
    let s = estate(&[("app", &on_net("list = [dependency.net.outputs.name]"))]).file(
        "net/terragrunt.hcl",
        unit("net", hook, "inputs = { text = \"1\" }"),
    );
    s.append("modules/thing/main.tf", repeated);
    s.write("app/names.auto.tfvars", "names = [\"a\"]\n");
    s.apply();
    // As in a fresh checkout.
    std::fs::remove_file(s.path("app/names.auto.tfvars")).unwrap();
    std::fs::remove_dir_all(s.path("app/.terragrunt-cache")).unwrap();
    s.replace("net/terragrunt.hcl", "text = \"1\"", "text = \"2\"");
    s.run(&["plan"])
        .code(0)
        .stderr_has("`net` could write a var file");
    let applied = s.apply();
    assert!(applied.changes("app").is_empty(), "{applied}");
}

#[test]
fn a_deferred_unit_whose_remote_state_was_not_read_is_not_held_for_that_state() {
    let postgres = Postgres::start();
    let app = on_net(r#"text = regex("^[0-9a-f]{8}-", dependency.net.outputs.id)"#);
    let s = estate(&[("net", ""), ("app", &app)])
        .env("PG_CONN_STR", postgres.url())
        .file(
            "root.hcl",
            indoc! {r#"
                remote_state {
                  backend  = "pg"
                  config   = { schema_name = path_relative_to_include() }
                  generate = { path = "backend.tf", if_exists = "overwrite" }
                }
            "#},
        );
    s.apply();
    s.append("net/terragrunt.hcl", "inputs = { revision = 2 }\n");
    // With one job, the unit is not prepared early, on the stored output.
    let plan = s.report(&["plan", "--out", "saved", "-j1"]).code(0);
    plan.has(&[("app", "deferred")]);

    let applied = s.report(&["apply", "--plan", "saved", "--auto-approve"]);
    let applied = applied.code(3);
    assert!(applied.reason("app").contains("would delete or replace"));
}
