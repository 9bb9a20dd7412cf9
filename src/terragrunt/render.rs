//! A unit's settings from `terragrunt render`, which evaluates the whole unit before any output is known.

use std::collections::BTreeSet;
use std::sync::Weak;

use super::program::quoting;
use super::stand_in::Script;
use super::{Answers, OutputUse, Target, Unit};
use crate::base::diagnostic::Result;
use crate::base::value::Data;
use crate::engine::{Engine, document};

/// `chosen` is the user's engine for every unit, and `written` is the unit's own.
///
/// `render` passes over a missing output, except in a hook or the backend. It fails if a function
/// rejects a made-up value, such as a mock. No one answer suits every unit, so several are tried.
pub fn render(
    unit: &Unit,
    uses: &[OutputUse],
    chosen: Option<&str>,
    written: Option<&str>,
) -> Result<Data> {
    let needed: Vec<_> = uses
        .iter()
        .filter(|found| matches!(found.target, Target::FileOrHook | Target::Setup))
        .collect();
    let also_for_upstreams = std::iter::once_with(|| {
        let theirs = upstream_uses(unit, chosen)?;
        Some(Answers::made_up(needed.iter().copied().chain(&theirs)))
    });
    let mocks = "{}".to_owned();
    let answers = [
        Answers::made_up(needed.clone()),
        Answers::made_up([]),
        mocks,
    ];
    let engine = Engine::find(Some(&Unit::choose_engine(chosen, written))).ok();
    let mut tried = BTreeSet::new();
    let mut said = String::new();
    for outputs in answers.into_iter().chain(also_for_upstreams.flatten()) {
        if !tried.insert(outputs.clone()) {
            continue;
        }
        let script = Script {
            engine: engine.clone(),
            other_outputs: Some(outputs),
            ..Script::default()
        };
        let printed;
        (printed, said) = unit
            .terragrunt
            .query(&unit.dir, &["render", "--json"], script)?;
        if let Some(printed) = printed {
            let what = "what `terragrunt render` printed";
            let json = document::find_with_key(&printed, "terraform_binary", what)?;
            return Ok(serde_json::from_str(json.get()).map_or(Data::Null, Data::from_json));
        }
    }
    let error = quoting(format!("Terragrunt cannot read `{}`", unit.name), &said);
    Err(match needed.first() {
        Some(found) => error
            .at(&found.span, "this output is not known when the unit's settings are read")
            .help("if that is the cause, write `config_path`, `source` and the like as plain strings, so that stackctl need not run `terragrunt render`"),
        None => error,
    }
    .into())
}

/// The uses in the upstreams that Terragrunt evaluates whole on the way. Such an upstream gives no
/// outputs unless it gets its own. `None` if one cannot be read, or must not get a made-up value.
fn upstream_uses(unit: &Unit, chosen: Option<&str>) -> Option<Vec<OutputUse>> {
    let mut uses = Vec::new();
    let mut seen = BTreeSet::new();
    let mut pending = unit.upstreams.get()?.clone();
    while let Some(upstream) = pending.pop() {
        let upstream = Weak::upgrade(&upstream)?;
        let config = upstream.read_config(chosen).ok()?;
        if config.is_evaluated_whole && seen.insert(upstream.dir.clone()) {
            uses.extend(config.uses.iter().cloned());
            pending.extend(upstream.upstreams.get()?.iter().cloned());
        }
    }
    (!uses.iter().any(OutputUse::needs_real_value)).then_some(uses)
}
