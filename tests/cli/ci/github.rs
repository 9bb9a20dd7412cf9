//! The generated workflow, which is linted, and of which some scripts are run.

use super::*;

const FILE: &str = ".github/workflows/stack.yml";

#[track_caller]
fn linted(stack: &Project, flags: &[&str]) -> String {
    stack.run(&[flags, &["generate", "github", "--write", FILE]].concat()).code(0);
    Run::of(stack.program("actionlint", &[FILE])).code(0);
    stack.read(FILE)
}

#[test]
fn each_layer_has_a_job_that_waits_for_the_approval_and_for_what_must_go_first() {
    let stack = remote_stack(TANGLE);
    stack.git(&["init"]);
    let workflow = linted(&stack, &["-e", "prod"]);
    for (name, needs) in [
        ("apply base", "approve, apply-old]"),
        ("apply left", "approve, apply-base]"),
        ("apply top", "approve, apply-left, apply-web-eu-1-"),
        ("remove old", "approve, apply-older]"),
        ("remove older", "approve]"),
    ] {
        assert!(workflow.contains(&format!("name: \"{name}\"\n    needs: [{needs}")), "{name}:\n{workflow}");
    }
    assert!(!workflow.contains("theirs") && workflow.contains("group: stackctl-prod/"), "{workflow}");
    assert_eq!(workflow.matches(": write\n").count(), 1, "one job may write, and only comments");

    stack.replace(FILE, "apply-older]", "apply-missing]");
    Run::of(stack.program("actionlint", &[FILE])).code(1).says("apply-missing");
}

#[test]
fn the_workflow_checks_itself_whatever_its_paths_and_values_hold() {
    let folder = "my ${{ github.token }} $(touch owned) 'stack'";
    let layers =
        format!("[layers.{0}]\npath = \"root\"\nfor_each = [\"{0}\"]\n[vars]\nword = \"\"", "n".repeat(100));
    let inner = remote_stack(&layers);
    let stack = Project::on(Engine::OpenTofu)
        .file(&format!("{folder}/stack.toml"), inner.read("stack.toml"))
        .layer(&format!("{folder}/root"), REMOTE)
        .env("GITHUB_REPOSITORY", "owner/name")
        .env("GITHUB_WORKFLOW_REF", format!("owner/name/{FILE}@refs/pull/1/merge"));
    stack.git(&["init"]);
    let workflow = linted(&stack, &["-f", folder, "--var", "word=${{ secrets.X }} #\"é"]);
    assert!(
        !workflow.contains("${{ secrets.X")
            && !workflow.contains("my ${{")
            && workflow.contains("setup-opentofu")
    );

    let script = workflow.split_once("matches it\n        run: |").unwrap().1.split_once("\n\n").unwrap().0;
    let check = || Run::of(stack.program("bash", &["-ec", script]));
    check().code(0);
    stack.append(&format!("{folder}/stack.toml"), "[layers.new]\npath = \"root\"");
    check().code(1).says("no longer matches");
    assert!(!stack.path("owned").exists());

    stack.run(&["-f", folder, "--var", "word=a\nb", "generate", "github"]).code(1).says("control characters");
}
