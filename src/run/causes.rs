//! Traces a layer's planned changes back to the upstream changes that cause them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::Run;
use super::pending::OutputCause;
use crate::engine::Action;
use crate::engine::address::resource_of;
use crate::engine::plan::ResourceChange;
use crate::event::ValueChange;
use crate::inspect::Follow;
use crate::layer::{LayerPlan, OriginFinder, Origins, ResolvedInputs, remote_reads};
use crate::stack::LayerId;

/// Why a value or a resource changes.
#[derive(Clone, Default)]
pub struct Cause {
    /// The nearest input behind it that changes.
    input: Option<String>,
    /// It rests on a value that is unknown only because a layer is deferred.
    provisional: bool,
    /// It rests on a value that is certain to be new.
    certain: bool,
}

impl Cause {
    /// Whether it may turn out not to change at all.
    pub fn is_uncertain(&self) -> bool {
        self.provisional && !self.certain
    }

    fn add(&mut self, other: Self) {
        self.input = self.input.take().or(other.input);
        self.provisional |= other.provisional;
        self.certain |= other.certain;
    }
}

pub struct Causes<'a> {
    run: &'a Run,
    id: LayerId,
    pub finder: OriginFinder<'a>,
    plan: &'a LayerPlan,
    changed_inputs: BTreeSet<&'a str>,
    /// The plan's changes, by address without instance keys.
    changes: BTreeMap<String, Vec<&'a ResourceChange>>,
    /// By resource and argument, since all the instances of a block share its expressions.
    cache: RefCell<BTreeMap<(String, Part), Cause>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    /// What the block's changes pass on to those that refer to it.
    Result,
    Keys,
    AllArguments,
    Argument(String),
}

impl<'a> Causes<'a> {
    pub fn new(
        run: &'a Run,
        id: LayerId,
        finder: OriginFinder<'a>,
        plan: &'a LayerPlan,
        changed_inputs: &'a [ValueChange],
    ) -> Self {
        let mut changes = BTreeMap::<_, Vec<_>>::new();
        for resource in plan.plan.changed_resources() {
            if !resource.change.is_no_op() {
                let same_block = changes.entry(resource_of(&resource.address));
                same_block.or_default().push(resource);
            }
        }
        Self {
            run,
            id,
            finder,
            plan,
            changed_inputs: changed_inputs.iter().map(|it| it.name.as_str()).collect(),
            changes,
            cache: RefCell::default(),
        }
    }

    pub fn of_change(&self, resource: &ResourceChange) -> Cause {
        let of = |part| self.of_part(&resource.address, part);
        let change = &resource.change;
        let certain = |cause| Cause {
            certain: true,
            ..cause
        };
        if change.actions == [Action::Update] {
            // An update leaves most attributes as they are.
            return Cause {
                certain: false,
                ..of(Part::AllArguments)
            };
        }
        if change.actions.len() == 1 {
            return certain(of(Part::Keys));
        }
        let by_triggers = resource.action_reason.as_deref() == Some("replace_by_triggers");
        if by_triggers {
            return of(Part::Argument("replace_triggered_by".to_owned()));
        }
        let mut cause = Cause::default();
        for path in &change.replace_paths {
            let name = path.first().and_then(Json::as_str).unwrap_or_default();
            let argument = of(Part::Argument(name.to_owned()));
            cause.certain |= !argument.is_uncertain() || !change.may_keep(path);
            cause.add(argument);
        }
        if cause.provisional {
            cause
        } else {
            certain(cause)
        }
    }

    /// `input subnet_id changes (net: aws_subnet.a is replaced)`
    pub fn describe(&self, cause: &Cause) -> Option<String> {
        let input = cause.input.as_ref()?;
        let upstream = self.upstream_cause(input)?;
        let what = if upstream.is_provisional {
            "is not known yet"
        } else {
            "changes"
        };
        let kind = if input.contains('.') { "" } else { "input " };
        Some(format!("{kind}{input} {what} ({})", upstream.text))
    }

    /// The cause of each output that the plan changes.
    pub fn of_outputs(&self) -> BTreeMap<String, OutputCause> {
        let changed = self.plan.plan.output_changes.iter();
        changed
            .filter(|(_, change)| !change.is_no_op())
            .map(|(name, _)| (name.clone(), self.of_output(name)))
            .collect()
    }

    fn of_output(&self, name: &str) -> OutputCause {
        let layer = &self.run.stack[self.id].name;
        let origins = self.finder.of_output(name, Follow::ValuesUpToResources);
        let cause = self.of_origins(&origins);
        let changes = origins
            .resources
            .iter()
            .filter_map(|it| self.changes.get(it));
        let nearest = changes
            .flatten()
            .min_by_key(|resource| !resource.change.actions.contains(&Action::Delete));
        let text = match nearest {
            Some(resource) => format!("{layer}: {} {}", resource.address, self.fate(resource)),
            None => (cause.input.as_ref())
                .and_then(|input| Some(self.upstream_cause(input)?.text))
                .unwrap_or_else(|| format!("{layer}: output {name} changes")),
        };
        let is_unknown = self.plan.outputs.get(name).is_some_and(|it| !it.is_known());
        OutputCause {
            text,
            is_provisional: is_unknown && cause.is_uncertain(),
        }
    }

    fn fate(&self, resource: &ResourceChange) -> &'static str {
        match resource.change.actions[..] {
            [Action::Create] => "is created",
            [Action::Update] => "is updated",
            [Action::Delete] => "is destroyed",
            [Action::Forget] => "is forgotten",
            _ if self.of_change(resource).is_uncertain() => "may be replaced",
            _ => "is replaced",
        }
    }

    fn upstream_cause(&self, input: &str) -> Option<OutputCause> {
        let pending = self.run.pending.borrow();
        let sources = sources(self.run, self.id, input);
        let planned = sources.iter().find_map(|source| pending.cause(source));
        planned.cloned().or_else(|| {
            let (layer, output) = sources.first()?;
            let layer = &self.run.stack[*layer].name;
            Some(OutputCause {
                text: format!("{layer}: output {output} has changed"),
                is_provisional: false,
            })
        })
    }

    fn of_part(&self, instance: &str, part: Part) -> Cause {
        let key = (resource_of(instance), part);
        if let Some(cause) = self.cache.borrow().get(&key) {
            return cause.clone();
        }
        // This ends a cycle, as through `self` in a postcondition.
        self.cache
            .borrow_mut()
            .insert(key.clone(), Cause::default());
        let mut cause = Cause::default();
        match &key.1 {
            Part::Result => {
                for resource in self.changes.get(&key.0).into_iter().flatten() {
                    cause.add(self.of_change(resource));
                }
            }
            Part::Keys => cause = self.of_origins(&self.finder.of_keys(instance)),
            Part::AllArguments => cause = self.of_origins(&self.finder.of_arguments(instance, &[])),
            Part::Argument(name) => {
                cause = self.of_origins(&self.finder.of_arguments(instance, &[name]));
            }
        }
        self.cache.borrow_mut().insert(key, cause.clone());
        cause
    }

    fn of_origins(&self, origins: &Origins) -> Cause {
        let mut cause = Cause::default();
        for input in &origins.inputs {
            if self.changed_inputs.contains(input.as_str()) {
                let unknowns = unknown_sources(self.run, self.id, input);
                cause.add(Cause {
                    input: Some(input.clone()),
                    provisional: unknowns.contains(&true),
                    certain: unknowns.contains(&false),
                });
            }
        }
        for resource in &origins.resources {
            cause.add(self.of_part(resource, Part::Result));
        }
        cause
    }
}

/// The upstream outputs that make an input, named as in `Origins::inputs`.
pub fn sources(run: &Run, id: LayerId, input: &str) -> Vec<(LayerId, String)> {
    if let Some(input) = run.stack[id].inputs.get(input) {
        let references = input.expr.references().into_iter();
        return references.map(|to| (to.layer, to.output)).collect();
    }
    let upstream_of = |read: &str| {
        let link = run.stack[id].unit.as_ref();
        link.and_then(|link| link.upstream_named(read))
            .or_else(|| remote_reads(&run.stack, id).remove(read)?)
    };
    if let Some(upstream) = input.strip_suffix(".outputs").and_then(upstream_of) {
        // An output that is being removed is no longer declared.
        let mut names = BTreeSet::from_iter(run.stack[upstream].root.outputs.keys().cloned());
        names.extend(run.pending.borrow().changing_outputs(upstream).cloned());
        return names.into_iter().map(|name| (upstream, name)).collect();
    }
    let read = input.rsplit_once(".outputs.");
    Vec::from_iter(read.and_then(|(read, output)| Some((upstream_of(read)?, output.to_owned()))))
}

/// For each unknown output that makes the input, whether it is provisional.
fn unknown_sources(run: &Run, id: LayerId, input: &str) -> Vec<bool> {
    let pending = run.pending.borrow();
    let is_unknown = |(layer, output): &(LayerId, String)| {
        let value = pending
            .planned_outputs(*layer)
            .and_then(|all| all.get(output));
        value.is_some_and(|value| !value.is_known())
    };
    let unknown = sources(run, id, input).into_iter().filter(is_unknown);
    unknown
        .map(|source| pending.cause(&source).is_some_and(|it| it.is_provisional))
        .collect()
}

/// The inputs that take an unknown from a deferred layer. They may turn out not to change.
pub fn provisional_inputs(run: &Run, id: LayerId, inputs: &ResolvedInputs) -> BTreeSet<String> {
    let wired = inputs.wired(&run.stack[id]).into_iter();
    wired
        .filter(|(name, value)| !value.is_known() && unknown_sources(run, id, name).contains(&true))
        .map(|(name, _)| name)
        .collect()
}
