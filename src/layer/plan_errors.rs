//! Finds the errors of a plan that would remain once the upstreams are applied.
//!
//! A provider's error may always go away, since an upstream may create what the provider looks for.
//! The engine's own errors about values remain, unless those values can still change.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::origins::{Expressions, OriginFinder, Origins};
use crate::base::diagnostic::Diagnostic;
use crate::base::paths::resolved;
use crate::engine::errors::full_text;
use crate::engine::plan::Plan;
use crate::inspect::Follow;

/// The titles of the errors that the engines give when an expression has the wrong value.
const VALUE_ERRORS: &[&str] = &[
    "Attempt to get attribute from null value",
    "Attempt to index null value",
    "Duplicate object key",
    "Error in function call",
    "Inconsistent conditional result types",
    "Incorrect attribute value type",
    "Incorrect condition type",
    "Invalid count argument",
    "Invalid dynamic for_each value",
    "Invalid for_each argument",
    "Invalid for_each set argument",
    "Invalid function argument",
    "Invalid index",
    "Invalid operand",
    "Invalid template interpolation value",
    "Invalid value for input variable",
    "Invalid value for variable",
    "Iteration over non-iterable value",
    "Iteration over null value",
    "Missing map element",
    "Module output value precondition failed",
    "Null condition",
    "Operation failed",
    "Removed module still exists",
    "Removed resource still exists",
    "Required variable not set",
    "Resource postcondition failed",
    "Resource precondition failed",
    "Unsupported attribute",
];

fn is_prevent_destroy(found: &Diagnostic) -> bool {
    found
        .message
        .to_lowercase()
        .ends_with("instance cannot be destroyed")
}

/// Whether a `kubernetes_manifest` has a kind that the cluster does not serve.
pub fn lacks_crd(found: &Diagnostic) -> bool {
    let text = full_text(found);
    text.contains("CRD may not be installed") || text.contains("no matches for kind")
}

/// The path, if the error is that `file()` or a similar function found no file there.
pub fn missing_file(found: &Diagnostic) -> Option<&str> {
    static MISSING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"no file exists at "?(.+?)"?;|failed: open (.+?): no such file"#)
            .expect("the pattern is valid")
    });
    let captures = MISSING.captures(found.notes.last()?)?;
    Some(captures.get(1).or(captures.get(2))?.as_str())
}

pub struct FailedPlan<'a> {
    pub finder: OriginFinder<'a>,
    /// The inputs that are unknown only because a layer was deferred. They may not change at all.
    pub provisional: &'a BTreeSet<String>,
    /// What the engine had planned when it failed.
    pub partial: &'a Plan,
}

impl<'a> FailedPlan<'a> {
    pub fn is_certain(&self, found: &Diagnostic) -> bool {
        if is_prevent_destroy(found) {
            return self.is_loss_certain(found);
        }
        if !VALUE_ERRORS.contains(&found.message.as_str()) || missing_file(found).is_some() {
            return false;
        }
        let origins = self.origins(self.expressions_at(found));
        // Instances need known values, and the two sides of a conditional need exact types.
        let is_about_unknown = ["count", "for_each", "conditional"]
            .iter()
            .any(|word| found.message.contains(word));
        !(origins.outside || (is_about_unknown && origins.unknown_input))
    }

    /// For a resource that has `prevent_destroy`.
    fn is_loss_certain(&self, found: &Diagnostic) -> bool {
        let whole = self.expressions_at(found);
        let text = full_text(found);
        let mut changes = self.partial.changed_resources();
        let Some(resource) =
            changes.find(|resource| text.contains(&format!(" {} has ", resource.address)))
        else {
            let origins = self.origins(whole);
            return !origins.outside && !self.is_provisional(&origins);
        };
        let origins_of = |names: &[&str]| {
            let named = whole
                .iter()
                .map(|all| Expressions::named(all.node, all.item, names));
            self.origins(named.collect())
        };
        if resource.change.replace_paths.is_empty() {
            let origins = origins_of(&["count", "for_each", "enabled", "replace_triggered_by"]);
            return !origins.outside && !self.is_provisional(&origins);
        }
        resource.change.replace_paths.iter().any(|path| {
            let origins = origins_of(&[path.first().and_then(Json::as_str).unwrap_or_default()]);
            !(origins.outside || (self.is_provisional(&origins) && resource.change.may_keep(path)))
        })
    }

    /// The expressions on the lines that an error names, or all of them if none is found.
    fn expressions_at(&self, found: &Diagnostic) -> Vec<Expressions<'a>> {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)(?:^on|(?:rule|declared) at) (.+?)(?: line |:)(\d+)")
                .expect("the pattern is valid")
        });
        let items = || {
            let modules = self.finder.tree.read_nodes();
            modules.flat_map(|(node, module)| module.items.iter().map(move |item| (node, item)))
        };
        let mut located = Vec::new();
        for place in PLACE.captures_iter(&full_text(found)) {
            let path = resolved(&self.finder.layer.root.dir.join(&place[1]));
            let line = place[2].parse().unwrap_or_default();
            located.extend(
                items().filter_map(|(node, item)| Expressions::on_line(node, item, &path, line)),
            );
        }
        if located.is_empty() {
            located.extend(items().map(|(node, item)| Expressions::all(node, item)));
        }
        located
    }

    fn origins(&self, expressions: Vec<Expressions<'a>>) -> Origins {
        self.finder.of(expressions, Follow::Values)
    }

    fn is_provisional(&self, origins: &Origins) -> bool {
        origins
            .inputs
            .iter()
            .any(|it| self.provisional.contains(it))
    }
}
