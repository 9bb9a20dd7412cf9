//! What templates come to, as a real engine receives them.

use serde_json::json;

use crate::support::*;

const ECHO: &str = "variable \"x\" {}\noutput \"x\" { value = var.x }\n";

#[test]
fn references_keep_types_follow_steps_and_gather_instances() {
    let project = Project::new().layer("echo", ECHO).env("WHO", "${me}").manifest(
        r#"
        vars.sizes = { eu = 1, us = 9007199254740993 }
        defaults.workspace = "${stack.name}"

        [layers.web]
        path = "echo"
        for_each = "${var.sizes}"
        workspace = "${each.key}"
        inputs.x = { size = "${each.value}", hosts = [{ "a.b" = "${layer.name}" }] }

        [layers.all]
        path = "echo"
        [layers.all.inputs.x]
        gathered = "${web.x}"
        picked = "${web.x.us.size}"
        text = '${ web["eu"].x.hosts[0]["a.b"] } has ${web["eu"].x.size}, $${not} $5, for ${env.WHO}'
        "#,
    );
    project.apply();
    let instance = |name: &str, size: u64| json!({ "size": size, "hosts": [{ "a.b": name }] });
    let expected = json!({
        "gathered": { "eu": instance("web:eu", 1), "us": instance("web:us", 9_007_199_254_740_993) },
        "picked": 9_007_199_254_740_993_u64,
        "text": "web:eu has 1, ${not} $5, for ${me}",
    });
    assert_eq!(project.output("all.x"), expected);

    project.replace("stack.toml", "x.us.size", "x.us.sise");
    project.run(&["plan", "all"]).code(1).says("`web:us.x` has no key `sise`").says("did you mean `size`?");
}

#[test]
fn an_unset_variable_stops_only_a_run_that_needs_it() {
    let project = Project::new()
        .layer("a", "")
        .layer("b", "")
        .manifest("[layers.a]\n[layers.b]\nworkspace = '${env.WS}'\nenv.X = '${var.m[env.KEY]}'\n[vars.m]");
    project.run(&["plan", "a"]).code(0);
    project.run(&["plan"]).code(1).says("the environment variable `WS` is not set");
}
