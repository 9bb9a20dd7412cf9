//! A unit's settings from `terragrunt render`, which evaluates the whole unit before any output is known.

use std::collections::BTreeSet;
use std::sync::Weak;

use super::program::quoting;
use super::stand_in::Script;
use super::{Answers, OutputUse, Unit};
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
    let needed = Vec::from_iter(uses.iter().filter(|found| found.is_outside_inputs()));
    let made_up = std::iter::once_with(|| made_up_answers(unit, uses, &needed, chosen));
    let mocks = "{}".to_owned();
    let answers = std::iter::once(Answers::made_up([]))
        .chain(made_up.flatten().flatten())
        .chain([mocks]);
    let engine = Engine::find(Some(&Unit::choose_engine(chosen, written))).ok();
    let mut tried = BTreeSet::new();
    let mut said = String::new();
    for outputs in answers {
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

/// An answer with the `needed` outputs, and one that also has those which the upstreams use. Every
/// upstream gets the same answer, so it has no output of a name that a command or a download takes.
fn made_up_answers(
    unit: &Unit,
    uses: &[OutputUse],
    needed: &[&OutputUse],
    chosen: Option<&str>,
) -> Option<[String; 2]> {
    needed.first()?;
    let theirs = upstream_uses(unit, chosen)?;
    let harmful = (uses.iter().filter(|found| found.reaches_command))
        .chain(theirs.iter().filter(|found| found.needs_real_value()));
    let names: BTreeSet<_> = harmful.map(OutputUse::output).collect::<Option<_>>()?;
    let answer = |more: &[OutputUse]| {
        let all = needed.iter().copied().chain(more);
        Answers::made_up(all.filter(|found| found.output().is_none_or(|it| !names.contains(it))))
    };
    Some([answer(&[]), answer(&theirs)])
}

/// The uses in the upstreams that Terragrunt may evaluate whole on the way. Such an upstream gives
/// no outputs unless it gets its own. `None` if one cannot be read.
fn upstream_uses(unit: &Unit, chosen: Option<&str>) -> Option<Vec<OutputUse>> {
    let mut uses = Vec::new();
    let mut seen = BTreeSet::new();
    let mut pending = unit.upstreams.get()?.clone();
    while let Some(upstream) = pending.pop() {
        let upstream = Weak::upgrade(&upstream)?;
        let config = upstream.read_config(chosen).ok()?;
        if config.is_evaluated_whole && seen.insert(upstream.dir.clone()) {
            uses.extend(config.written_uses().cloned());
            pending.extend(upstream.upstreams.get()?.iter().cloned());
        }
    }
    Some(uses)
}
