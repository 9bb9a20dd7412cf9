//! Decides, just before an upstream deletes or replaces anything, which of the planned early
//! deletions still hold.

use std::collections::{BTreeMap, BTreeSet};

use super::inputs::{InputResolver, unknown_outputs};
use super::order::Order;
use super::targeted::TargetedDeletion;
use super::task::LayerTask;
use super::{Run, recheck};
use crate::base::diagnostic::Result;
use crate::base::value::Outputs;
use crate::event::Status;
use crate::layer::{Executor, LayerPlan, plan_inputs};
use crate::saved_plan::{SavedLayerPlan, SavedPlan, stale};
use crate::stack::{HookPoint, LayerId};

/// The early deletions of a plan of the stack.
pub struct EarlyDeletions<'a> {
    run: &'a Run,
    order: &'a Order,
    plan_id: &'a str,
    parts: BTreeMap<LayerId, &'a SavedLayerPlan>,
}

impl<'a> EarlyDeletions<'a> {
    pub fn new(run: &'a Run, order: &'a Order, saved: &'a SavedPlan) -> Self {
        let with_id = |part: &'a SavedLayerPlan| Some((run.stack.find(&part.name)?, part));
        Self {
            run,
            order,
            plan_id: &saved.id,
            parts: saved.layers.iter().filter_map(with_id).collect(),
        }
    }

    /// The layers that may be changed: the selected ones, and those that delete early.
    pub fn changed_layers(&self) -> impl Iterator<Item = LayerId> {
        let early = self.deleting_parts().map(|(id, _)| *id);
        BTreeSet::from_iter(self.order.acting().chain(early)).into_iter()
    }

    fn deleting_parts(&self) -> impl Iterator<Item = (&LayerId, &&SavedLayerPlan)> {
        let parts = self.parts.iter();
        parts.filter(|(_, it)| !it.early_deletions.is_empty())
    }

    /// The run's order, in which each upstream also waits for what its early deletions need: the
    /// layers that decide their keys, and `removed` dependents. Neither has an upstream with
    /// changes to wait for, so no cycle can arise.
    pub fn order(&self) -> Order {
        let stack = &self.run.stack;
        let selected = |name: &String| stack.find(name).filter(|id| self.order.acts_on(*id));
        let mut edges = BTreeSet::from_iter(self.order.edges.iter().copied());
        for (id, part) in self.deleting_parts() {
            let mut removed = stack.all_dependents(&[*id]);
            removed.retain(|id| stack[*id].removed && self.order.acts_on(*id));
            for deletion in part.early_deletions.values() {
                for first in deletion
                    .after
                    .iter()
                    .filter_map(selected)
                    .chain(removed.clone())
                {
                    let upstreams = deletion.before.iter().filter_map(selected);
                    edges.extend(upstreams.map(|upstream| (first, upstream)));
                }
            }
        }
        Order {
            edges: edges.into_iter().collect(),
            ..self.order.clone()
        }
    }

    /// Makes the deletions that must come before `plan`, which the task is about to apply.
    pub async fn before(
        &self,
        task: &LayerTask<'_>,
        executor: &mut Executor<'_>,
        plan: &LayerPlan,
    ) -> Result<()> {
        let upstream = task.cx.id;
        if task.cx.destroys() || !plan.plan.deletes() {
            return Ok(());
        }
        // Layers are numbered upstreams first, and the furthest dependents go first.
        let dependents = self.run.stack.all_dependents(&[upstream]).into_iter().rev();
        let mut deletions = Vec::new();
        for deletion in dependents.filter_map(|id| self.deletion(id, upstream)) {
            if let Some(why) = self.obstacle(&deletion).await? {
                deletion.keep_order(&why);
                continue;
            }
            let differences = self.differences(&deletion, plan).await?;
            if differences.is_empty() {
                deletions.push(deletion);
            } else if self.order.acts_on(deletion.id) {
                // That layer may be held, and its dependents with it.
                deletion.keep_order(&format!("since the plan, {}", differences[0]));
                return Ok(());
            } else {
                return Err(stale(&deletion.part.name, differences).into());
            }
        }
        if deletions.is_empty() {
            return Ok(());
        }
        // Either of these may refuse the upstream's whole change.
        recheck::before_change(self.run, upstream, &plan.inputs).await?;
        executor.run_before_apply(plan).await?;
        for deletion in deletions {
            deletion.run().await?;
        }
        executor.restart_deadline();
        Ok(())
    }

    /// `None` if the layer has nothing left to delete before `upstream`.
    fn deletion(&self, id: LayerId, upstream: LayerId) -> Option<TargetedDeletion<'a>> {
        let part = *self.parts.get(&id)?;
        let stored = self.run.layer(id).cache.state();
        let addresses: BTreeSet<_> = (part.early_deletions.iter())
            .filter(|(_, it)| it.before.contains(&self.run.stack[upstream].name))
            .map(|(address, _)| address.clone())
            .filter(|address| {
                stored
                    .as_ref()
                    .is_none_or(|it| part.still_has(&it.state, address))
            })
            .collect();
        (!addresses.is_empty()).then_some(TargetedDeletion {
            run: self.run,
            id,
            upstream,
            plan_id: self.plan_id,
            part,
            addresses,
        })
    }

    /// The layers that decide the keys of what is deleted.
    fn key_layers(&self, deletion: &TargetedDeletion) -> BTreeSet<LayerId> {
        let addresses = deletion.addresses.iter();
        let names = addresses.flat_map(|it| &deletion.part.early_deletions[it].after);
        names.filter_map(|name| self.run.stack.find(name)).collect()
    }

    /// Says why, in the plain order, the layer would not get to these deletions, or not yet.
    async fn obstacle(&self, deletion: &TargetedDeletion<'_>) -> Result<Option<String>> {
        let run = self.run;
        let name = |id: LayerId| &run.stack[id].name;
        let upstreams = run.stack.all_upstreams(&[deletion.id]);
        if let Some(id) = upstreams.intersection(&run.unapplied.borrow()).next() {
            return Ok(Some(format!("`{}` was not applied", name(*id))));
        }
        for id in self.key_layers(deletion) {
            let then = &self.parts[&id].fingerprint()?.state;
            let now = run.state(id).await?;
            // An apply that fails may have stored the state too.
            if run.layer(id).record().unfinished
                || (!now.state.is_partial && now.state.version == *then)
            {
                return Ok(Some(format!(
                    "`{}` decides the keys, and has not been applied",
                    name(id)
                )));
            }
        }
        for id in run.stack.all_dependents(&[deletion.id]) {
            if run.stack[id].removed && !run.dependent_state(id).await?.state.is_empty() {
                return Ok(Some(format!("`{}` has to be destroyed first", name(id))));
            }
        }
        // The layers in between are read now, so that no wait for one of them is endless.
        for id in &upstreams & &run.stack.all_dependents(&[deletion.upstream]) {
            run.dependent_state(id).await?;
        }
        Ok(None)
    }

    /// The outputs of the layers that have yet to do their part: those of `plan`, or unknowns.
    fn outputs_to_come(
        &self,
        deletion: &TargetedDeletion,
        plan: &LayerPlan,
    ) -> BTreeMap<LayerId, Outputs> {
        let stack = &self.run.stack;
        let done = &stack.all_upstreams(&[deletion.upstream]) | &self.key_layers(deletion);
        let mut outputs = BTreeMap::new();
        for id in &stack.all_upstreams(&[deletion.id]) - &done {
            if self
                .parts
                .get(&id)
                .is_some_and(|it| it.status != Status::Unchanged)
            {
                outputs.insert(id, unknown_outputs(&stack[id]));
            }
        }
        let own = outputs.entry(deletion.upstream).or_default();
        own.extend(plan.outputs.clone());
        outputs
    }

    /// How the dependent differs from what it was planned with.
    async fn differences(
        &self,
        deletion: &TargetedDeletion<'_>,
        plan: &LayerPlan,
    ) -> Result<Vec<String>> {
        let TargetedDeletion { id, part, .. } = *deletion;
        let outputs = &self.outputs_to_come(deletion, plan);
        let fingerprint = part.fingerprint()?;
        let inputs = InputResolver::assuming(self.run, outputs)
            .available(id)
            .await;
        let mut executor = self.run.open_dependent(id).await?;
        let stored = executor.checked_state().await?;
        executor.ensure_init().await?;
        let providers = executor.provider_dependencies();
        let now = plan_inputs(&executor, &inputs, &BTreeMap::new(), &providers)?;
        let mut differences = fingerprint.differences(&now);
        let has_hook = executor.has_hook(HookPoint::BeforePlan);
        differences.extend(fingerprint.source_differences(&now.source, has_hook));
        let version = stored.state.version.as_ref();
        if version != fingerprint.state.as_ref()
            && !part.has_only_deleted_early(&stored.state)
            && !executor.cx.record().was_left_by(self.plan_id, version)
        {
            differences.push("its state has changed".to_owned());
        }
        Ok(differences)
    }
}
