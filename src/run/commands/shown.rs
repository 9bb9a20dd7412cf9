//! What people are shown of a layer's plan, beside the engine's own diff.

use std::collections::BTreeSet;

use crate::base::value::{Data, Value};
use crate::event::{LayerResult, ValueChange};
use crate::run::context::Run;
use crate::run::layer::Planned;
use crate::run::values::{Values, View};
use crate::stack::LayerId;

const LONGEST_VALUE: usize = 400;

impl Run {
    pub(super) fn describe(&self, planned: &Planned, result: &mut LayerResult) {
        result.changes = planned.plan.changes();
        result.diff.clone_from(&planned.diff);
        let changed = planned.plan.output_changes.iter().filter(|(_, change)| !change.is_no_op());
        let describe = |(name, change): (&String, &crate::engine::plan::Delta)| {
            let is_secret = change.before_sensitive == true || change.after_sensitive == true;
            let before = Some(Value::new(Data::from_json(change.before.clone())))
                .filter(|before| before.data != Data::Null);
            let show = |value: &Value| self.show(&value.clone().marked(is_secret));
            let after = planned.outputs.get(name).map(show);
            ValueChange { name: name.clone(), from: Vec::new(), before: before.as_ref().map(show), after }
        };
        result.outputs = changed.map(describe).collect();
    }

    /// What a layer takes from others, where that is not what it last had: because an upstream is
    /// about to change, or has changed since this checkout applied the layer.
    pub(super) async fn moved_inputs(&self, id: LayerId, values: &Values) -> Vec<ValueChange> {
        let layer = &self.stack[id];
        let stored = self.wired(id, &self.values_so_far(id, View::Stored).await, View::Stored).await;
        let applied =
            self.dir(id).note().ok().flatten().and_then(|note| note.applied).unwrap_or_default().wired;
        let mut moved = Vec::new();
        for (name, after) in self.wired(id, values, View::Expected).await {
            let before = stored.get(&name).filter(|before| before.is_known());
            let before = match applied.get(&name) {
                Some(digest) if after.data.digest().as_ref() == Some(digest) => continue,
                Some(digest) => before.filter(|before| before.data.digest().as_ref() == Some(digest)),
                None if before.is_some_and(|before| before.data == after.data) => continue,
                None => before,
            };
            let references = layer.inputs.get(&name).into_iter().flat_map(|input| input.expr.references());
            let from: BTreeSet<_> =
                references.map(|to| format!("{}.{}", self.stack[to.layer].name, to.output)).collect();
            let is_secret =
                after.sensitive || layer.root.variables.get(&name).is_some_and(|variable| variable.sensitive);
            let show = |value: &Value| self.show(&value.clone().marked(is_secret));
            moved.push(ValueChange {
                from: from.into_iter().collect(),
                before: before.map(show),
                after: Some(show(&after)),
                name,
            });
        }
        moved
    }

    /// Masked before it is cut, or half a secret would get through.
    fn show(&self, value: &Value) -> String {
        let text = value.to_string();
        let text = self.events.masked(&text);
        match text.char_indices().nth(LONGEST_VALUE) {
            Some((cut, _)) => format!("{}…", &text[..cut]),
            None => text.into_owned(),
        }
    }
}

/// `result` with only the changes to `addresses`, and their parts of the diff.
pub fn only(result: &LayerResult, addresses: &BTreeSet<&str>) -> LayerResult {
    let mut part = result.clone();
    let (new, seen): (Vec<_>, Vec<_>) =
        part.changes.into_iter().partition(|change| addresses.contains(change.address.as_str()));
    part.changes = new;
    let is_about =
        |block: &str, address: &str| block.strip_prefix(address).is_some_and(|rest| rest.starts_with(' '));
    part.diff = result.diff.as_ref().map(|diff| {
        const START: &str = "\n\n  # ";
        let blocks =
            diff.split(START).filter(|block| !seen.iter().any(|change| is_about(block, &change.address)));
        blocks.collect::<Vec<_>>().join(START)
    });
    part
}
