//! Chooses, while planning, what a layer deletes before an upstream deletes or replaces anything.
//!
//! A deletion cannot be undone, so a resource is deleted early only if nothing is in doubt.

use std::collections::{BTreeMap, BTreeSet};

use super::Run;
use super::causes::sources;
use super::inputs::command_references;
use crate::base::diagnostic::{Diagnostic, ErrorCode};
use crate::base::words::shortened;
use crate::engine::Action;
use crate::engine::address::resource_of;
use crate::engine::plan::ResourceChange;
use crate::engine::state::State;
use crate::hcl::{Expr, ExprKind};
use crate::inspect::{Follow, Item, ModuleTree};
use crate::layer::{Declared, LayerPlan, OriginFinder, Origins, declared};
use crate::saved_plan::EarlyDeletion;
use crate::stack::{HookPoint, LayerId};

/// Why a resource is not deleted early.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Doubt {
    #[strum(to_string = "it is being replaced, which may prove needless once its inputs are known")]
    Replacement,
    #[strum(to_string = "it is `create_before_destroy`")]
    CreateBeforeDestroy,
    #[strum(to_string = "its keys rest on a data source, a file, a command or a resource")]
    Keys,
    #[strum(to_string = "its keys come from `{0}`, whose plan is only a preview")]
    PreviewedKeys(String),
    #[strum(to_string = "the upstream `{0}` is deferred")]
    Deferred(String),
    #[strum(to_string = "a hook that takes an upstream's output may write the configuration")]
    Hook,
    #[strum(to_string = "the upstream `{0}` changes a configuration file or a var file")]
    WrittenConfiguration(String),
    #[strum(to_string = "its keys come from several layers that delete resources")]
    SeveralDeleters,
    #[strum(to_string = "the state does not list it under that address")]
    NotInState,
    #[strum(
        to_string = "an apply hook or a provisioner of `{0}` could write a var file that changes its keys"
    )]
    VarFile(String),
    #[strum(to_string = "an apply hook or a provisioner of `{0}` could write its block again")]
    WrittenBlock(String),
    #[strum(to_string = "its configuration cannot be read")]
    Unreadable,
    #[strum(to_string = "the layer has a pending `moved`, which fails a targeted plan")]
    Moved,
    #[strum(to_string = "another layer imports it")]
    Imported,
    #[strum(to_string = "`{0}` depends on it, and is not deleted first")]
    InUse(String),
}

impl Doubt {
    /// Whether the user may settle it, by reviewing a plan that was made with `--delete-first`.
    fn is_settled_by_flag(&self) -> bool {
        matches!(
            self,
            Self::Replacement | Self::PreviewedKeys(_) | Self::VarFile(_) | Self::WrittenBlock(_)
        )
    }
}

/// Returns what to delete before an upstream is applied, and warns of what must wait. `upstream` is
/// one of those that delete something.
pub fn choose_early(
    run: &Run,
    id: LayerId,
    upstream: LayerId,
    plan: &LayerPlan,
    finder: &OriginFinder,
) -> BTreeMap<String, EarlyDeletion> {
    let state = &plan.state.state;
    let upstreams = run.stack.all_upstreams(&[id]).into_iter();
    let chooser = Chooser {
        run,
        id,
        finder,
        deleters: upstreams
            .filter(|it| run.pending.borrow().deletes(*it))
            .collect(),
    };
    let doubt_of_layer = doubt_of_layer(run, id, plan);
    let mut early = BTreeMap::new();
    let mut late = BTreeMap::new();
    // The instances of a block share its expressions.
    let mut feeders_of_blocks = BTreeMap::new();
    let mut keys_of_blocks = BTreeMap::new();
    for resource in plan.plan.changed_resources() {
        let change = resource.summary();
        let block = resource_of(&resource.address);
        let chosen = if change.replaces() && change.deletes() {
            let feeders = feeders_of_blocks.entry(block.clone());
            let feeders =
                feeders.or_insert_with(|| feeders_of(run, id, &finder.behind_resource(&block)));
            let Some(chosen) = chooser.replacement(resource, feeders) else {
                continue;
            };
            chosen
        } else if change.deletes() {
            let keys = keys_of_blocks.entry((block, &resource.action_reason));
            keys.or_insert_with(|| chooser.deletion(resource)).clone()
        } else {
            continue;
        };
        let doubt = if creates_before_destroying(finder.tree, state, resource) {
            Some(Doubt::CreateBeforeDestroy)
        } else if run.imports.is_imported(id, resource) {
            Some(Doubt::Imported)
        } else if !state.objects.contains_key(&resource.address) {
            doubt_of_layer.clone().or(Some(Doubt::NotInState))
        } else {
            doubt_of_layer.clone()
        };
        match doubt.map_or(chosen, Err) {
            Ok(deletion) => drop(early.insert(resource.address.clone(), deletion)),
            Err(doubt) => drop(late.insert(resource.address.clone(), doubt)),
        }
    }
    for (address, user) in remove_those_in_use(state, &mut early.keys().cloned().collect()) {
        early.remove(&address);
        late.insert(address, Doubt::InUse(user));
    }
    if !late.is_empty() {
        run.warn([warning(run, id, upstream, &late)]);
    }
    early
}

/// The upstreams that delete or replace a resource from which one of these inputs is made.
fn feeders_of(run: &Run, id: LayerId, origins: &Origins) -> BTreeSet<LayerId> {
    let pending = run.pending.borrow();
    let outputs = origins.inputs.iter().flat_map(|it| sources(run, id, it));
    outputs
        .flat_map(|it| pending.deleters_behind(&it))
        .collect()
}

/// Notes, for the layer's dependents, which of its outputs are made from what is deleted or replaced.
pub fn trace_outputs(run: &Run, id: LayerId, plan: &LayerPlan, finder: &OriginFinder) {
    let deleted = plan
        .plan
        .changed_resources()
        .filter(|it| it.summary().deletes());
    let deleted: BTreeSet<_> = deleted.map(|it| resource_of(&it.address)).collect();
    for name in finder.layer.root.outputs.keys() {
        let origins = finder.of_output(name, Follow::Values);
        let mut deleters = feeders_of(run, id, &origins);
        if origins.resources.iter().any(|it| deleted.contains(it)) {
            deleters.insert(id);
        }
        let output = (id, name.clone());
        run.pending
            .borrow_mut()
            .add_deleters_behind(output, deleters);
    }
}

struct Chooser<'a> {
    run: &'a Run,
    id: LayerId,
    finder: &'a OriginFinder<'a>,
    /// The layer's upstreams, at any distance, that delete or replace something.
    deleters: BTreeSet<LayerId>,
}

impl Chooser<'_> {
    /// `None` if no deleter feeds the resource.
    fn replacement(
        &self,
        resource: &ResourceChange,
        feeders: &BTreeSet<LayerId>,
    ) -> Option<Result<EarlyDeletion, Doubt>> {
        // The same edit may have removed the reference, and then only the old object shows it.
        let old = resource.change.before.to_string();
        let pending = self.run.pending.borrow();
        let is_used =
            |it: &&LayerId| feeders.contains(*it) || pending.deletes_object_in(**it, &old);
        let before: Vec<_> = self.deleters.iter().filter(is_used).copied().collect();
        let early = |before| self.early(before, Vec::new());
        (!before.is_empty()).then(|| self.raise(Doubt::Replacement).map(|()| early(before)))
    }

    /// Fails with `doubt`, unless the user has settled it.
    fn raise(&self, doubt: Doubt) -> Result<(), Doubt> {
        match self.run.options.deletions.delete_first && doubt.is_settled_by_flag() {
            true => Ok(()),
            false => Err(doubt),
        }
    }

    /// A deletion is certain if the block is gone, or its keys come from constants and exact plans.
    fn deletion(&self, resource: &ResourceChange) -> Result<EarlyDeletion, Doubt> {
        let all_deleters = Vec::from_iter(self.deleters.iter().copied());
        let engine_finds_it_gone = matches!(
            resource.action_reason.as_deref(),
            Some("delete_because_no_resource_config" | "delete_because_no_module")
        );
        match declared(self.finder.tree, &resource.address) {
            Declared::Gone if engine_finds_it_gone => {
                if let Some(writer) = self.upstream_with_commands() {
                    self.raise(Doubt::WrittenBlock(self.run.stack[writer].name.clone()))?;
                }
                return Ok(self.early(all_deleters, Vec::new()));
            }
            Declared::Gone | Declared::Unknown => return Err(Doubt::Unreadable),
            Declared::At(..) => {}
        }
        let keys = self.finder.of_keys(&resource.address);
        if keys.outside || keys.file_or_time || !keys.resources.is_empty() {
            return Err(Doubt::Keys);
        }
        // An input outranks every var file, even one that does not exist yet. Other variables do not.
        if !keys.other_variables.is_empty()
            && let Some(writer) = self.upstream_with_commands()
        {
            self.raise(Doubt::VarFile(self.run.stack[writer].name.clone()))?;
        }
        let pending = self.run.pending.borrow();
        let mut changing = BTreeSet::new();
        for output in keys
            .inputs
            .iter()
            .flat_map(|it| sources(self.run, self.id, it))
        {
            if pending.is_previewed(output.0) {
                // It cannot be applied first, since it waits for an upstream of its own.
                self.raise(Doubt::PreviewedKeys(self.run.stack[output.0].name.clone()))?;
            } else {
                changing.extend(pending.cause(&output).map(|_| output.0));
            }
        }
        // The deletion is needed only if the layers that change its keys are really applied.
        let (before, after): (Vec<_>, _) = changing
            .into_iter()
            .partition(|it| self.deleters.contains(it));
        match before.len() {
            0 => Ok(self.early(all_deleters, after)),
            1 => Ok(self.early(before, after)),
            _ => Err(Doubt::SeveralDeleters),
        }
    }

    /// A changing upstream that runs commands as it is applied.
    fn upstream_with_commands(&self) -> Option<LayerId> {
        let mut upstreams = self.run.stack.all_upstreams(&[self.id]);
        upstreams.retain(|id| self.run.pending.borrow().has(*id));
        upstreams
            .into_iter()
            .find(|id| may_run_commands(self.run, *id))
    }

    fn early(&self, before: Vec<LayerId>, after: Vec<LayerId>) -> EarlyDeletion {
        let name = |id| self.run.stack[id].name.clone();
        EarlyDeletion {
            before: before.into_iter().map(name).collect(),
            after: after.into_iter().map(name).collect(),
        }
    }
}

/// Whether the layer has an apply hook, or a provisioner that runs as a resource is created.
fn may_run_commands(run: &Run, id: LayerId) -> bool {
    let cx = run.layer(id);
    let points = [HookPoint::BeforeApply, HookPoint::AfterApply];
    let has_hook = points.iter().any(|it| cx.layer.hooks.contains_key(it))
        || cx
            .layer
            .unit_config()
            .is_some_and(|it| it.has_hook("apply"));
    let is_for_destroy = |when: &Expr| match &when.kind {
        ExprKind::Name(name) => name == "destroy",
        _ => when.as_str() == Some("destroy"),
    };
    let tree = cx.layer.root.installed_tree(&cx.work_dir().data);
    let modules = tree.modules();
    let blocks = modules
        .iter()
        .flat_map(|it| &it.items)
        .flat_map(Item::blocks);
    let mut provisioners = blocks.filter(|(_, it)| it.kind == "provisioner");
    has_hook
        || tree.nodes.iter().any(|it| it.why_incomplete().is_some())
        || provisioners.any(|(_, it)| !it.body.value("when").is_some_and(is_for_destroy))
}

fn doubt_of_layer(run: &Run, id: LayerId, plan: &LayerPlan) -> Option<Doubt> {
    let layer = &run.stack[id];
    let mut hook_inputs = command_references(layer, |point| point <= HookPoint::BeforePlan);
    let mut resources = plan.plan.changed_resources();
    let upstreams = run.pending.borrow().upstreams_of(id);
    if let Some(deferred) = upstreams.deferred {
        Some(Doubt::Deferred(run.stack[deferred].name.clone()))
    } else if let Some(writer) = upstreams.writes_configuration {
        Some(Doubt::WrittenConfiguration(run.stack[writer].name.clone()))
    } else if resources.any(|resource| resource.previous_address.is_some()) {
        Some(Doubt::Moved)
    } else if layer.writing_hook().is_some() && hook_inputs.any(|to| to.layer != id) {
        Some(Doubt::Hook)
    } else {
        None
    }
}

fn creates_before_destroying(tree: &ModuleTree, state: &State, resource: &ResourceChange) -> bool {
    let is_configured = match declared(tree, &resource.address) {
        Declared::At(_, item) => item.blocks().into_iter().any(|(_, block)| {
            let value = block.body.value("create_before_destroy").map(Expr::literal);
            block.kind == "lifecycle" && value.is_some_and(|it| it.to_bool() != Some(false))
        }),
        Declared::Gone | Declared::Unknown => false,
    };
    is_configured
        || resource.deposed.is_some()
        || resource.change.actions == [Action::Create, Action::Delete]
        || state.create_before_destroy.contains(&resource.address)
}

/// Takes out of `early` each address that an object outside it depends on, and returns those
/// addresses, each with one such object. A state's dependencies name whole resources.
pub fn remove_those_in_use(state: &State, early: &mut BTreeSet<String>) -> Vec<(String, String)> {
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for address in early.iter() {
        let instances = by_resource.entry(resource_of(address));
        instances.or_default().push(address.clone());
    }
    let survivors = state.objects.keys().filter(|it| !early.contains(*it));
    let mut survivors: Vec<_> = survivors.cloned().collect();
    let mut in_use = Vec::new();
    while let Some(user) = survivors.pop() {
        for resource in state.dependencies.get(&user).into_iter().flatten() {
            for address in by_resource.remove(resource).unwrap_or_default() {
                early.remove(&address);
                survivors.push(address.clone());
                in_use.push((address, user.clone()));
            }
        }
    }
    in_use
}

fn warning(
    run: &Run,
    id: LayerId,
    upstream: LayerId,
    late: &BTreeMap<String, Doubt>,
) -> Diagnostic {
    let lines = late
        .iter()
        .map(|(address, doubt)| format!("`{address}`: {doubt}"));
    let help = if late.values().any(Doubt::is_settled_by_flag) {
        "to delete the old objects first, plan with `--delete-first`, and apply that plan"
    } else {
        "if the upstream fails for that reason, remove what uses its resources in an earlier change"
    };
    late_deletions(run, id, upstream)
        .note(shortened(lines.collect()).join("\n"))
        .help(help)
}

/// The start of every warning that a layer's deletions come after its upstream's.
pub fn late_deletions(run: &Run, id: LayerId, upstream: LayerId) -> Diagnostic {
    let name = &run.stack[id].name;
    let upstream = &run.stack[upstream].name;
    Diagnostic::warning(format!(
        "`{upstream}` will delete or replace resources first, while `{name}` may still be using them"
    ))
    .code(ErrorCode::DeletionOrder)
}

/// Whether a plan of the layer could delete anything for certain, judging by its source and `state`.
pub fn may_delete(run: &Run, id: LayerId, state: &State) -> bool {
    let cx = run.layer(id);
    let tree = cx.layer.root.installed_tree(&cx.work_dir().data);
    state.objects.keys().any(|address| {
        let Declared::At(node, item) = declared(&tree, address) else {
            return true;
        };
        let mut levels = std::iter::successors(Some((node, item)), |(node, _)| tree.call(*node));
        address.contains('[')
            || levels.any(|(_, item)| item.is_repeated() || item.enabled().is_some())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_survivor_needs_stays_with_all_that_it_needs_in_turn() {
        let needs = [
            ("t.disk", vec![]),
            ("t.server[0]", vec!["t.disk"]),
            ("t.server[1]", vec!["t.disk"]),
            ("t.record", vec!["t.server"]),
            ("t.log", vec!["t.record"]),
        ];
        let mut state = State::default();
        for (address, resources) in needs {
            state.objects.insert(address.into(), String::new());
            let resources = resources.into_iter().map(String::from).collect();
            state.dependencies.insert(address.into(), resources);
        }
        let all_but_the_record = ["t.disk", "t.server[0]", "t.server[1]", "t.log"];
        let mut early = all_but_the_record.map(String::from).into();
        assert_eq!(remove_those_in_use(&state, &mut early).len(), 3);
        assert_eq!(early, ["t.log".to_owned()].into());
    }
}
