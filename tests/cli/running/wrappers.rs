//! Programs that stand in front of the engine under its name.

use indoc::{formatdoc, indoc};

use std::os::unix::fs::symlink;

use rustix::process::Signal;

use super::{PLAIN, apply, set, waiting};
use crate::support::*;

/// Reports "changes are present" as success, as GitHub's setup-terraform action does.
const HIDES_EXIT_CODE_2: &str = indoc! {r#"
    "$ENGINE" "$@"
    code=$?
    [ $code != 2 ] || code=0
    exit $code
"#};

#[test]
fn a_wrapper_that_hides_exit_code_2_does_not_hide_changes() {
    on_both(|engine| {
        let s = Project::chain(engine);
        s.apply();
        s.shim(HIDES_EXIT_CODE_2);
        s.report(&["plan", "--detailed-exitcode"]).code(0);
        s.append("apps/main.tf", r#"output "new" { value = 1 }"#);
        s.report(&["plan", "--detailed-exitcode"])
            .code(2)
            .has(&[("apps", "planned")]);
        s.apply().has(&[("apps", "applied")]);
    });
}

#[test]
fn a_wrapper_that_hides_exit_code_2_does_not_get_past_protect() {
    on_both(|engine| {
        let s = Project::on(engine).manifest("[layers.db]\n").layer(
            "db",
            indoc! {r#"
                resource "terraform_data" "live" {}
                data "terraform_remote_state" "other" {
                  backend = "local"
                  config  = { path = "../other.tfstate" }
                }
            "#},
        );
        let other = |value: u8| {
            let output = serde_json::json!({ "n": { "value": value, "type": "number" } });
            serde_json::json!({ "version": 4, "serial": 1, "lineage": "l", "outputs": output })
                .to_string()
        };
        s.write("other.tfstate", other(1));
        s.apply();
        set(&s, "db", "protect = true");
        // The refresh then alters the state, so even a plan with no changes is applied.
        s.write("other.tfstate", other(2));
        s.replace("db/main.tf", r#"resource "terraform_data" "live" {}"#, "");
        s.shim(HIDES_EXIT_CODE_2);
        apply(&s, &[]).code(1).stderr_has("`db` is protected");
        assert_eq!(s.resources("db"), ["terraform_data.live"]);
    });
}

#[test]
fn a_wrapper_that_hides_exit_code_2_does_not_hide_drift() {
    let root = indoc! {r#"
        resource "local_file" "x" {
          filename = "made"
          content  = "x"
        }
    "#};
    let s = Project::new().manifest("[layers.a]\n").layer("a", root);
    s.apply();
    std::fs::remove_file(s.path("a/made")).unwrap();
    s.shim(HIDES_EXIT_CODE_2);
    s.report(&["drift"]).code(2).has(&[("a", "drifted")]);
}

#[test]
fn a_wrapper_that_hides_exit_code_2_does_not_hide_changes_in_an_encrypted_plan() {
    let root = r#"resource "terraform_data" "x" {}"#;
    let s = Project::on(Engine::OpenTofu)
        .manifest("[layers.a]\n")
        .layer("a", root)
        .file("a/encryption.tf", PLAN_ENCRYPTION);
    s.shim(HIDES_EXIT_CODE_2);
    s.report(&["plan", "--detailed-exitcode"])
        .code(2)
        .has(&[("a", "planned")]);
}

/// Sends SIGTERM during an apply that `launcher` has started, after one resource is finished.
fn stops_gracefully_under(launcher: &str) {
    on_both(|engine| {
        let root = waiting("slow").replace(
            "\"slow\" {",
            "\"slow\" {\n  depends_on = [terraform_data.x]",
        );
        let s = Project::on(engine)
            .manifest("[layers.a]")
            .layer("a", &format!("{PLAIN}{root}"));
        s.shim(launcher);
        let mut run = s.spawn_with_report(&["apply", "--auto-approve"]);
        run.until("it begins", || s.path("slow.began").exists());
        run.signal(Signal::TERM);
        run.wait().code(143).has(&[("a", "interrupted")]);
        assert_eq!(
            s.resources("a"),
            ["terraform_data.slow", "terraform_data.x"]
        );
        assert_eq!(s.read("launcher.ended"), "");
    });
}

#[test]
fn a_signal_reaches_the_engine_behind_a_launcher_that_ignores_it() {
    stops_gracefully_under(indoc! {r#"
        trap : INT
        "$ENGINE" "$@"
        code=$?
        [ $SUBCOMMAND != apply ] || touch "$STACK/launcher.ended"
        exit $code
    "#});
}

#[test]
fn a_wrapper_that_would_die_of_a_signal_is_not_sent_one() {
    stops_gracefully_under(indoc! {r#"
        "$ENGINE" "$@" | cat
        [ $SUBCOMMAND != apply ] || touch "$STACK/launcher.ended"
        exit
    "#});
}

#[test]
fn the_wrapper_of_a_github_setup_action_is_passed_over() {
    on_both(|engine| {
        let s = Project::on(engine).manifest("[layers.a]").layer("a", PLAIN);
        let bin = s.outside("bin");
        let s = s.env(
            &format!("{}_CLI_PATH", engine.program().to_uppercase()),
            &bin,
        );
        symlink(engine.path(), bin.join(format!("{}-bin", engine.program()))).unwrap();
        let calls = s.shim("");
        s.apply().has(&[("a", "applied")]);
        assert!(calls.all().is_empty());
    });
}

#[test]
fn timeout_ends_an_init_that_ignores_signals_in_a_layer_that_has_an_upstream() {
    let s = Project::chain(Engine::Terraform).layer("m", PLAIN);
    s.append("k8s/main.tf", r#"module "m" { source = "../m" }"#);
    set(&s, "k8s", r#"timeout = "1s""#);
    s.shim(indoc! {r#"
        if [ $SUBCOMMAND = init ]; then
          [ -e "$STACK/hung" ] || trap '' INT
          touch "$STACK/hung"
          exec sleep 1000
        fi
    "#});
    apply(&s, &[])
        .code(1)
        .has(&[("infra", "applied"), ("k8s", "failed")])
        .stderr_has("timed out after 1s");
}

/// Runs Terraform 1.5.7 where `.terraform-version` or the variable names it, as tfenv does.
fn with_version_manager(s: &Project) -> Calls {
    let old = tools().join("oldest/bin/terraform");
    s.shim(&formatdoc! {r#"
        version=${{TFENV_TERRAFORM_VERSION:-$(cat .terraform-version 2>/dev/null)}}
        [ "$version" != 1.5.7 ] || ENGINE='{}'
    "#, old.display()})
}

#[test]
fn each_layer_gets_the_engine_that_its_version_manager_picks() {
    let s = Project::chain(Engine::Terraform).file("k8s/.terraform-version", "1.5.7\n");
    set(&s, "apps", r#"env.TFENV_TERRAFORM_VERSION = "1.5.7""#);
    let calls = with_version_manager(&s);
    s.run(&["plan", "--out", "p"]).code(0);
    assert_eq!(calls.of(""), ["version"; 3]);
    s.report(&["apply", "--plan", "p"])
        .code(0)
        .has(&[("k8s", "applied"), ("apps", "applied")]);
    assert_eq!(s.state("k8s")["terraform_version"], "1.5.7");
    assert_ne!(s.state("infra")["terraform_version"], "1.5.7");
    s.report(&["destroy", "--auto-approve"])
        .code(0)
        .has(&[("k8s", "destroyed")]);
}

#[test]
fn validate_in_a_pre_commit_hook_of_a_linked_worktree_leaves_the_index_alone() {
    on_both(|engine| {
        let module = Project::new().file("main.tf", PLAIN);
        let root = format!(
            r#"module "m" {{ source = "git::file://{}?ref=main" }}"#,
            module.dir.display()
        );
        let s = Project::on(engine).manifest("[layers.a]").layer("a", &root);
        for repository in [&module, &s] {
            repository.git(&["init", "-q"]);
            repository.git(&["add", "."]);
            repository.git(&["commit", "-qm", "first"]);
        }
        s.write(
            ".git/hooks/pre-commit",
            "#!/bin/sh\nexec stackctl validate\n",
        );
        Run::of(s.program("chmod", &["+x", ".git/hooks/pre-commit"])).code(0);
        s.git(&["worktree", "add", "-q", "../linked"]);
        s.write("../linked/new", "");
        s.git(&["-C", "../linked", "add", "new"]);
        s.git(&["-C", "../linked", "commit", "-qm", "second"]);
        let files = s.git(&["-C", "../linked", "ls-tree", "-r", "--name-only", "HEAD"]);
        assert_eq!(files.stdout, "a/main.tf\nnew\nstack.toml\n");
    });
}

#[test]
fn opentofu_under_the_name_terraform_has_its_own_files_read() {
    let s = Project::new()
        .manifest("[layers.a]")
        .file("a/main.tofu", PLAIN);
    symlink(Engine::OpenTofu.path(), s.outside("bin/terraform")).unwrap();
    s.report(&["plan", "--out", "p"])
        .code(0)
        .has(&[("a", "planned")]);
    s.append("a/main.tofu", "# edited");
    s.run(&["apply", "--plan", "p"])
        .code(1)
        .stderr_has("its source file `main.tofu` has changed");
}
