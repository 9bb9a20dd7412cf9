//! Which folders are units, and what is said when Terragrunt cannot tell.

use std::os::unix::fs::PermissionsExt;

use indoc::indoc;
use serde_json::Value as Json;

use super::*;

/// Each layer as `NAME <- UPSTREAMS`, with `!` after one that is only read.
fn listed(s: &Project) -> Vec<String> {
    let line = |layer: &Json| {
        let mark = if layer["read_only"] == true { "!" } else { "" };
        format!("{}{mark} <- {}", layer["name"], layer["depends_on"]).replace('"', "")
    };
    let layers = s.run(&["list", "--json"]).code(0).json();
    layers.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn root_files_templates_and_modules_are_no_units_and_a_stack_s_units_are() {
    let template = indoc! {r#"
        include "root" { path = find_in_parent_folders("root.hcl") }
        terraform { source = "${dirname(find_in_parent_folders("root.hcl"))}/modules//thing" }
        dependency "net" { config_path = values.net }
        inputs = { text = dependency.net.outputs.name }
    "#};
    let stack = indoc! {r#"
        unit "net" {
          source = "../catalog/net"
          path   = "net"
        }
        unit "app" {
          source = "../catalog/app"
          path   = "app"
          values = { net = "../net" }
        }
    "#};
    let net: String = template.split_inclusive('\n').take(2).collect();
    let s = estate(&[])
        .file("catalog/net/terragrunt.hcl", net)
        .file("catalog/app/terragrunt.hcl", template)
        .file("live/terragrunt.stack.hcl", stack)
        .file("old/terragrunt.hcl", ROOT)
        .file(
            "old/db/terragrunt.hcl",
            "include { path = find_in_parent_folders() }\n",
        )
        .file("old/db/main.tf", MODULE);
    std::fs::remove_file(s.path("stack.toml")).unwrap();
    let adopted = s.run(&["adopt"]).code(0);
    adopted
        .stdout_has("old is no unit: other units include it")
        .stdout_has("catalog/net is no unit: it is a template");
    let generated = [
        "live/.terragrunt-stack/net <- []",
        "live/.terragrunt-stack/app <- [live/.terragrunt-stack/net]",
    ];
    assert_eq!(listed(&s), [generated[0], generated[1], "old/db <- []"]);
    s.run(&["apply", "--auto-approve", "live/*"]).code(0);
    assert_eq!(seen(&s, "live/.terragrunt-stack/app")["text"], "name-1");
}

#[test]
fn an_excluded_or_outside_unit_is_left_out_or_only_read() {
    let app = indoc! {r#"
        dependencies { paths = ["../../shared/dns", "../legacy/db"] }
    "#};
    let skipped = "exclude {\n  if = true\n  actions = [\"all\"]\n}";
    let units = [
        ("live/app", app),
        ("live/legacy/db", ""),
        ("live/legacy/old", ""),
        ("live/off", skipped),
        ("shared/dns", ""),
    ];
    let s = estate(&units).manifest("[terragrunt]\npath = \"live\"\nexclude = [\"legacy\"]\n");
    assert_eq!(
        listed(&s),
        [
            "../shared/dns! <- []",
            "legacy/db! <- []",
            "app <- [../shared/dns,legacy/db]"
        ]
    );
}

#[test]
fn a_folder_is_selected_by_its_name_and_never_by_being_in_it() {
    let s = estate(&[("prod/net", ""), ("dev/net", "")]);
    assert_eq!(s.run(&["list", "./prod/"]).code(0).stdout, "prod/net\n");
    s.run(&["-C", "prod", "destroy", "--auto-approve"])
        .code(1)
        .stderr_has("`prod` for those here");
}

#[test]
fn reading_a_unit_s_computed_settings_prepares_no_upstream() {
    let app = on_net("text = dependency.net.outputs.id")
        .replace("../net", "${get_terragrunt_dir()}/../net");
    let s = estate(&[("app", &app)])
        .file("net/terragrunt.hcl", "")
        .file("net/main.tf", MODULE);
    s.git(&["init", "-q"]);
    s.git(&["add", "."]);
    s.git(&["commit", "-qm", "estate"]);
    s.append("root.hcl", "# edited\n");
    let calls = s.shim("");
    assert_eq!(
        s.run(&["list", "--changed-since", "HEAD"]).code(0).stdout,
        "app\n"
    );
    assert!(
        calls
            .all()
            .iter()
            .all(|call| call.subcommand.ends_with("version"))
    );
    assert!(!s.path("net/.terragrunt-cache").exists());
}

#[test]
fn computed_settings_are_read_though_a_function_rejects_a_mock_or_a_made_up_output() {
    let on_net = |mocks: &str, rest: &str| {
        formatdoc! {r#"
            dependency "net" {{
              config_path = "${{get_terragrunt_dir()}}/../net"
              {mocks}
            }}
            {rest}
        "#}
    };
    let checked = r#"regex("^name-", dependency.net.outputs.name)"#;
    let input = format!("inputs = {{ text = {checked} }}");
    let file = formatdoc! {r##"
        generate "note" {{
          path      = "note.tf"
          if_exists = "overwrite"
          contents  = "# ${{{checked}}}"
        }}
    "##};
    let hook = formatdoc! {r#"
        before_hook "say" {{
          commands = ["apply"]
          execute  = ["echo", {checked}]
        }}
    "#};
    let mock = |name| format!("mock_outputs = {{ name = \"{name}\" }}");
    let s = estate(&[
        ("net", ""),
        ("by_input", &on_net(&mock("mock"), &input)),
        ("by_file", &on_net("", &file)),
    ])
    .file(
        "by_hook/terragrunt.hcl",
        unit("by_hook", &hook, &on_net(&mock("name-mock"), "")),
    );
    s.run(&["apply", "--auto-approve"])
        .code(0)
        .never_says("name-mock");
    assert_eq!(seen(&s, "by_input")["text"], "name-");
    for unit in ["by_file", "by_hook"] {
        assert_eq!(seen(&s, unit)["text"], "unset");
    }
}

/// `app` has a computed setting, and a hook on an output of `mid`. With no `remote_state`,
/// Terragrunt evaluates all of `mid` to read that output.
fn hook_on_an_upstream_that_is_evaluated_whole(mid_terraform: &str) -> Project {
    let hook = indoc! {r#"
        before_hook "say" {
          commands = ["apply"]
          execute  = ["echo", "the hook got", dependency.mid.outputs.seen.text, dependency.mid.outputs.ids[0]]
        }
    "#};
    let app = r#"dependency "mid" { config_path = "${get_terragrunt_dir()}/../mid" }"#;
    let mid = on_net("text = dependency.net.outputs.ids[1]");
    estate(&[("net", "")])
        .file("root.hcl", "")
        .file("mid/terragrunt.hcl", unit("mid", mid_terraform, &mid))
        .file("app/terragrunt.hcl", unit("app", hook, app))
}

#[test]
fn computed_settings_are_read_though_a_hook_needs_an_upstream_that_is_evaluated_whole() {
    let s = hook_on_an_upstream_that_is_evaluated_whole("");
    s.run(&["apply", "--auto-approve"])
        .code(0)
        .stderr_has("the hook got fixed");
}

#[test]
fn reading_computed_settings_gives_an_upstream_s_hook_no_made_up_value() {
    let s = hook_on_an_upstream_that_is_evaluated_whole(indoc! {r#"
        before_hook "log" {
          commands = ["output"]
          execute  = ["sh", "-c", "echo $TF_VAR_text >> ${get_terragrunt_dir()}/../given"]
        }
    "#});
    s.run(&["apply", "--auto-approve"])
        .code(1)
        .stderr_has("Terragrunt cannot read `app`")
        .stderr_has("as plain strings");
    s.replace("app/terragrunt.hcl", "${get_terragrunt_dir()}/", "");
    s.run(&["apply", "--auto-approve"]).code(0);
    let given = s.read("given");
    assert!(given.lines().all(|line| line == "fixed"), "{given}");
}

#[test]
fn a_cycle_and_a_dependency_that_does_not_exist_are_errors() {
    let on = |other: &str| format!("dependencies {{ paths = [\"../{other}\"] }}");
    let s = estate(&[("a", &on("b")), ("b", &on("a")), ("c", &on("gone"))]);
    s.run(&["list"])
        .code(1)
        .stderr_has("finds a cycle of dependencies");
    s.append("stack.toml", "exclude = [\"a\", \"b\"]\n");
    s.run(&["list"])
        .code(1)
        .stderr_has("`c` depends on `gone`, which has no `terragrunt.hcl`");
}

#[test]
fn a_terragrunt_that_is_missing_too_old_or_refuses_a_unit_is_quoted() {
    let s = estate(&[
        ("net", ""),
        ("app", &on_net("text = get_env(\"NOT_EXPORTED\")")),
    ]);
    let refused = s.run(&["apply", "--auto-approve"]).code(1);
    refused
        .stderr_has("Terragrunt cannot prepare `app`")
        .stderr_has("NOT_EXPORTED - not found");
    assert!(!s.path("state").exists());

    s.write("stack.toml", "[terragrunt]\nbinary = \"./old\"\n");
    s.run(&["list"])
        .code(1)
        .stderr_has("is not a program that can be run")
        .stderr_has("stack.toml:2");
    s.write(
        "old",
        "#!/bin/sh\necho 'flag provided but not defined: -reading' >&2\nexit 1\n",
    );
    std::fs::set_permissions(s.path("old"), PermissionsExt::from_mode(0o755)).unwrap();
    s.run(&["list"])
        .code(1)
        .stderr_has("not defined: -reading")
        .stderr_has("needs Terragrunt 1.0 or later");
}

#[test]
fn what_cannot_work_on_a_unit_is_refused() {
    let s = estate(&[("prod/net", "")])
        .layer("plain", MODULE)
        .manifest(indoc! {r#"
        [terragrunt]

        [layers."prod/net"]
        inputs.text = "x"

        [layers."prod/nte"]

        [layers.plain]
        inputs_from = ["prod/net"]
    "#});
    let refused = s.run(&["plan", "--input", "prod/net.text=x"]).code(1);
    refused.stderr_has("`prod/net` is a Terragrunt unit, and cannot have `inputs`");
    refused
        .stderr_has("there is no unit `prod/nte`")
        .stderr_has("did you mean `prod/net`?");
    refused
        .stderr_has("`inputs_from` cannot name the unit")
        .stderr_has("export `TF_VAR_text`");

    s.write("stack.toml", "[terragrunt]\n[environments.prod]\n");
    s.run(&["list", "-e", "prod"])
        .code(1)
        .stderr_has("cannot have environments");
    s.write("stack.toml", "[terragrunt]\n");
    s.env("TF_WORKSPACE", "blue")
        .run(&["plan"])
        .code(1)
        .stderr_has("would give `prod/net` another state");
}
