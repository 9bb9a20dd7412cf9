//! Which layers a run is about to change, and what their outputs will then be.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::AhoCorasick;

use crate::base::value::Outputs;
use crate::engine::plan::Plan;
use crate::inspect::{Flavor, is_configuration, is_var_file};
use crate::layer::UpstreamChanges;
use crate::stack::{LayerId, Stack};

#[derive(Default)]
pub struct PendingChanges {
    /// For each layer whose outputs will change.
    outputs: BTreeMap<LayerId, Outputs>,
    upstreams: BTreeMap<LayerId, UpstreamChanges>,
    changed: BTreeSet<LayerId>,
    causes: BTreeMap<(LayerId, String), OutputCause>,
    /// The layers that were previewed or deferred.
    previewed: BTreeSet<LayerId>,
    /// For each output, the layers that delete or replace a resource which it is made from.
    deleters_behind: BTreeMap<(LayerId, String), BTreeSet<LayerId>>,
    /// For each layer that deletes or replaces anything, the ids of those objects.
    deleted_ids: BTreeMap<LayerId, Option<AhoCorasick>>,
}

/// Why an output changes.
#[derive(Clone)]
pub struct OutputCause {
    /// `net: aws_subnet.a is replaced`
    pub text: String,
    /// It is unknown only because a layer is deferred, and may turn out not to change.
    pub is_provisional: bool,
}

impl PendingChanges {
    pub fn planned_outputs(&self, id: LayerId) -> Option<&Outputs> {
        self.outputs.get(&id)
    }

    pub fn has(&self, id: LayerId) -> bool {
        self.changed.contains(&id)
    }

    pub fn upstreams_of(&self, id: LayerId) -> UpstreamChanges {
        self.upstreams.get(&id).copied().unwrap_or_default()
    }

    pub fn cause(&self, output: &(LayerId, String)) -> Option<&OutputCause> {
        self.causes.get(output)
    }

    pub fn changing_outputs(&self, id: LayerId) -> impl Iterator<Item = &String> {
        let rest = self.causes.range((id, String::new())..);
        rest.map_while(move |((layer, name), _)| (*layer == id).then_some(name))
    }

    /// Whether the layer's planned outputs may differ from those of its real plan.
    pub fn is_previewed(&self, id: LayerId) -> bool {
        self.previewed.contains(&id)
    }

    pub fn add_preview(&mut self, id: LayerId) {
        self.previewed.insert(id);
    }

    pub fn add_causes(&mut self, id: LayerId, causes: BTreeMap<String, OutputCause>) {
        let with_layer = causes.into_iter().map(|(name, cause)| ((id, name), cause));
        self.causes.extend(with_layer);
    }

    /// Whether the layer's plan deletes or replaces anything.
    pub fn deletes(&self, id: LayerId) -> bool {
        self.deleted_ids.contains_key(&id)
    }

    pub fn deleters_behind(
        &self,
        output: &(LayerId, String),
    ) -> impl Iterator<Item = LayerId> + use<'_> {
        self.deleters_behind
            .get(output)
            .into_iter()
            .flatten()
            .copied()
    }

    pub fn add_deleters_behind(&mut self, output: (LayerId, String), deleters: BTreeSet<LayerId>) {
        self.deleters_behind.insert(output, deleters);
    }

    /// Whether `text` holds the id of an object that the layer deletes.
    pub fn deletes_object_in(&self, id: LayerId, text: &str) -> bool {
        let ids = self.deleted_ids.get(&id).and_then(Option::as_ref);
        ids.is_some_and(|ids| ids.is_match(text))
    }

    /// Notes what bears on the order of the dependents' deletions.
    pub fn add_resource_changes(&mut self, stack: &Stack, id: LayerId, plan: &Plan) {
        const SHORTEST_ID: usize = 6;
        if plan.deletes() {
            let deleted = plan.changed_resources().filter(|it| it.summary().deletes());
            let ids = deleted.filter_map(|it| it.change.before["id"].as_str());
            let ids = AhoCorasick::new(ids.filter(|id| id.len() >= SHORTEST_ID));
            self.deleted_ids.insert(id, ids.ok());
            self.tell_dependents(stack, id, |changes| &mut changes.deletes);
        }
        let mut files = (plan.changed_resources())
            .flat_map(|it| [&it.change.before, &it.change.after])
            .filter_map(|attributes| attributes["filename"].as_str());
        if files.any(|file| {
            is_var_file(file.as_ref())
                || is_configuration(file.rsplit('/').next().unwrap_or(file), Flavor::OpenTofu)
        }) {
            self.tell_dependents(stack, id, |changes| &mut changes.writes_configuration);
        }
    }

    pub fn add_deferred(&mut self, stack: &Stack, id: LayerId, outputs: Outputs) {
        let cause = OutputCause {
            text: format!("{} is deferred", stack[id].name),
            is_provisional: true,
        };
        let unknown = outputs.iter().filter(|(_, value)| !value.is_known());
        self.add_causes(
            id,
            unknown
                .map(|(name, _)| (name.clone(), cause.clone()))
                .collect(),
        );
        self.add_preview(id);
        self.add(stack, id, Some(outputs));
        self.tell_dependents(stack, id, |changes| &mut changes.deferred);
    }

    /// Notes that a layer has changes, and its new `outputs` if those change too.
    pub fn add(&mut self, stack: &Stack, id: LayerId, outputs: Option<Outputs>) {
        self.changed.insert(id);
        self.tell_dependents(stack, id, |changes| &mut changes.any);
        if let Some(outputs) = outputs {
            self.outputs.insert(id, outputs);
            self.tell_dependents(stack, id, |changes| &mut changes.outputs);
        }
    }

    /// Writes `id` into `field` of each dependent, at any distance, that names no layer there yet.
    fn tell_dependents(
        &mut self,
        stack: &Stack,
        id: LayerId,
        field: fn(&mut UpstreamChanges) -> &mut Option<LayerId>,
    ) {
        let mut reached = stack.dependents(id);
        while let Some(dependent) = reached.pop() {
            let upstream = field(self.upstreams.entry(dependent).or_default());
            if upstream.is_none() {
                *upstream = Some(id);
                reached.extend(stack.dependents(dependent));
            }
        }
    }
}
