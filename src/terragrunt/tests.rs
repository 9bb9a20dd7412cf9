//! Tracing, markers and flags, on units whose settings are literals and so need no `terragrunt`.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::stand_in::EngineCall;
use super::*;
use crate::base::diagnostic::{Result, Span};
use crate::base::types::Type;
use crate::base::value::{Data, Value};
use crate::inspect::{Flavor, Root};

/// A unit that depends on `net`, includes `inherited`, and has `own` in its file. `D` stands for the outputs.
fn unit(strategy: &str, inherited: &str, own: &str) -> (Unit, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path().canonicalize().unwrap();
    let head = format!(
        "include \"it\" {{ merge_strategy = \"{strategy}\" }}\ndependency \"net\" {{ config_path = \"net\" }}\n"
    );
    for (name, text) in [
        ("common.hcl", inherited.to_owned()),
        ("terragrunt.hcl", head + own),
    ] {
        std::fs::write(
            dir.join(name),
            text.replace('D', "dependency.net.outputs") + "\n",
        )
        .unwrap();
    }
    let unit = Unit {
        name: "app".to_owned(),
        file: dir.join("terragrunt.hcl"),
        span: Span::of_text("app", String::new()),
        dependencies: vec![dir.join("net")],
        upstreams: OnceLock::new(),
        includes: [("it".to_owned(), dir.join("common.hcl"))].into(),
        reading: Vec::new(),
        is_read_only: false,
        is_never_destroyed: false,
        terragrunt: Terragrunt::find(Some("false")).unwrap(),
        config: OnceLock::new(),
        dir,
    };
    (unit, folder)
}

/// `late` is unknown, `name` is known, and `pair` has one of each.
fn answers(unit: &Unit) -> Result<Answers> {
    let pair = [
        ("late".to_owned(), Data::unknown()),
        ("name".to_owned(), Data::String("n".into())),
    ];
    let outputs = [
        ("late", Value::unknown()),
        ("name", Value::string("n")),
        ("pair", Value::new(Data::Map(pair.into()))),
    ];
    let outputs = outputs.map(|(name, value)| (name.to_owned(), value)).into();
    Answers::new(
        unit.read_config(None)?,
        &[],
        &[(unit.dir.join("net"), Some(outputs))].into(),
    )
}

fn printed(answers: &Answers) -> Json {
    serde_json::from_str(answers.printed.values().next().unwrap()).unwrap()
}

fn obscures_a(strategy: &str, inherited: &str, own: &str) -> bool {
    let inputs = |entries| format!("inputs = {{\n{entries}\n}}");
    let (unit, _folder) = unit(strategy, &inputs(inherited), &inputs(own));
    answers(&unit).unwrap().obscures("a")
}

#[test]
fn only_a_direct_use_of_an_unknown_is_believed() {
    let believed = [
        "D.late",
        "D.late.x[0]",
        "[{ k = \"x${D.late}\" }]",
        "D",
        "upper(D.name)",
        "upper(D.pair.name)",
    ];
    for expression in believed {
        assert!(
            !obscures_a("shallow", "", &format!("a = {expression}")),
            "{expression}"
        );
    }
    let obscured = [
        "D.late == \"x\"",
        "length(D.late)",
        "try(D.late, 1)",
        "base64encode(D.pair.late)",
        "keys(D.pair)",
        "lookup(D, \"name\")",
        "[for it in D.late : it]",
        "D.late[*].id",
        "local.map[D.late]",
        "D.pair[local.key]",
        "{ (D.late) = 1 }",
        "\"%{ if true }${D.late}%{ endif }\"",
        // The other input makes the marker a list, whose length is invented.
        "D.late\nb = D.late[0]",
    ];
    for expression in obscured {
        assert!(
            obscures_a("shallow", "", &format!("a = {expression}")),
            "{expression}"
        );
    }
}

#[test]
fn the_last_of_two_inputs_wins_unless_they_are_merged_deeply() {
    assert!(!obscures_a("shallow", "", "a = upper(D.late)\na = 1"));
    assert!(obscures_a("shallow", "", "a = 1\na = upper(D.late)"));
    assert!(!obscures_a("shallow", "a = upper(D.late)", "a = [D.late]"));
    assert!(obscures_a("shallow", "a = upper(D.late)", "b = 1"));
    assert!(!obscures_a("no_merge", "a = upper(D.late)", "b = 1"));
    assert!(obscures_a("deep", "a = [1]", "a = D.late"));
    assert!(obscures_a("deep", "a = D.late", "a = [1]"));
    assert!(!obscures_a("deep", "b = [1]", "a = D.late"));
}

#[test]
fn an_unknown_outside_the_inputs_stops_a_plan_or_even_locating_the_unit() {
    let verdict = |own: &str| match answers(&unit("shallow", "", own).0) {
        Ok(answers) if answers.check_plannable().is_ok() => "planned",
        Ok(_) => "located",
        Err(_) => "neither",
    };
    let generate = |how: &str, text: &str| {
        format!("generate \"g\" {{\nif_exists = \"{how}\"\ncontents = \"{text}\"\n}}")
    };
    let hook = |command: &str| {
        format!(
            "terraform {{\nbefore_hook \"h\" {{\ncommands = [\"{command}\"]\nexecute = [D.late]\n}}\n}}"
        )
    };
    assert_eq!(verdict("inputs = merge(D, { a = D.late })"), "planned");
    assert_eq!(verdict(&generate("skip", "${D.name}")), "planned");
    assert_eq!(verdict("inputs = merge(D.late, {})"), "located");
    assert_eq!(verdict(&generate("overwrite", "${D.late}")), "located");
    assert_eq!(verdict(&hook("apply")), "located");
    assert_eq!(verdict(&hook("init")), "neither");
    let plain_hook = hook("init").replace("D.late", "\"true\"");
    assert_eq!(
        verdict(&(plain_hook + "\ninputs = { a = D.late }")),
        "neither"
    );
    assert_eq!(verdict(&generate("skip", "${D.late}")), "neither");
    assert_eq!(
        verdict(&generate("overwrite", "backend ${D.late}")),
        "neither"
    );
    assert_eq!(
        verdict("inputs = { a = run_cmd(\"echo\", D.late) }"),
        "neither"
    );
    assert_eq!(
        verdict("inputs = { a = dependency[local.name].outputs.name }"),
        "neither"
    );
    assert_eq!(
        verdict("remote_state { config = { key = D.late } }"),
        "neither"
    );
}

#[test]
fn mocks_in_a_file_that_is_only_read_are_named_or_refused() {
    let warnings = |setting: &str| {
        let other = format!("dependency \"other\" {{ {setting} }}");
        let (unit, _folder) = unit("no_merge", &other, "inputs = include.it.inputs");
        unit.read_config(None)
            .map(|config| config.mock_warnings().len())
            .ok()
    };
    assert_eq!(warnings(""), Some(0));
    assert_eq!(warnings("skip_outputs = true"), Some(1));
    assert_eq!(warnings("mock_outputs_merge_with_state = true"), None);
}

#[test]
fn a_marker_is_shaped_as_it_is_used() {
    let shape = |expression: &str| {
        let (unit, _folder) = unit("shallow", "", &format!("inputs = {{ a = {expression} }}"));
        printed(&answers(&unit).unwrap())["late"]["type"].clone()
    };
    assert_eq!(shape("D.late"), "string");
    assert_eq!(shape("D.late.id"), json!(["object", { "id": "string" }]));
    assert_eq!(
        shape("join(\",\", D.late)"),
        json!(["tuple", ["string", "string", "string"]])
    );
    assert_eq!(shape("D.late[*].id"), json!(["tuple", []]));
    assert_eq!(shape("D.late + 1"), "number");
}

#[test]
fn known_outputs_keep_their_types_and_no_answer_invites_mocks() {
    let (unit, _folder) = unit("shallow", "", "");
    let print = |value: Value| {
        let upstreams = [(
            unit.dir.join("net"),
            Some([("it".to_owned(), value)].into()),
        )];
        Answers::new(unit.read_config(None).unwrap(), &[], &upstreams.into()).unwrap()
    };
    let set = Value {
        ty: Type::Set(Box::new(Type::String)),
        ..Value::new(Data::from_json(json!(["a"])))
    };
    assert_eq!(
        printed(&print(set)),
        json!({ "it": { "type": ["set", "string"], "value": ["a"] } })
    );
    let none = print(Value::new(Data::Null));
    assert_eq!(printed(&none), json!({}));
    assert!(none.printed.values().all(|text| text != "{}"));
}

#[test]
fn variables_have_the_engine_s_precedence_and_no_marker_stays_in_the_environment() {
    let (unit, _folder) = unit(
        "shallow",
        "",
        "inputs = { a = D.late, list = [D.late], c = upper(D.late), flag = D.late }",
    );
    let names =
        ["a", "c", "flag", "auto", "nothing"].map(|name| format!("variable \"{name}\" {{}}\n"));
    std::fs::write(
        unit.dir.join("main.tf"),
        names.concat() + "variable \"list\" { type = list(string) }\n",
    )
    .unwrap();
    std::fs::write(unit.dir.join("x.auto.tfvars"), "auto = \"file\"\n").unwrap();
    std::fs::write(
        unit.dir.join(call::NULLS_FILE),
        r#"{"auto": null, "nothing": null}"#,
    )
    .unwrap();
    let answers = answers(&unit).unwrap();
    let marker = printed(&answers)["late"]["value"]
        .as_str()
        .unwrap()
        .to_owned();
    let inputs = [
        ("a", format!("start-{marker}")),
        ("list", format!("[\"$${{x}}\",\"{marker}\"]")),
        ("c", marker.to_uppercase()),
        ("flag", marker.clone()),
    ];
    let call = EngineCall {
        dir: unit.dir.clone(),
        args: ["plan", "-var", "flag=given", "-lock-timeout=1m", "-out=x"]
            .map(str::to_owned)
            .into(),
        env: inputs
            .map(|(name, text)| (format!("TF_VAR_{name}").into(), text.into()))
            .into(),
    };
    let evaluation = Evaluation::new(call, None, answers);
    let text = |text: &str| Data::String(text.to_owned());
    let expected = [
        ("a", Data::unknown_string("start-".to_owned())),
        ("auto", text("file")),
        ("c", Data::unknown()),
        ("flag", text("given")),
        ("list", Data::List(vec![text("${x}"), Data::unknown()])),
        ("nothing", Data::Null),
    ];
    let root = Root::read(&unit.dir, Flavor::Terraform).unwrap();
    assert_eq!(
        evaluation.variables(&root, |_| false),
        BTreeMap::from(expected.map(|(name, data)| (name.to_owned(), data)))
    );
    assert!(evaluation.env.is_empty());
    assert_eq!(evaluation.plan_flags(), ["-lock-timeout=1m"]);
}

#[test]
fn flags_that_choose_another_state_or_mode_are_refused() {
    for word in [
        "-state=x",
        "--destroy",
        "-backend=false",
        "-migrate-state",
        "file.tfplan",
    ] {
        assert!(flags::parse(&[word.to_owned()]).is_err(), "{word}");
    }
}
