//! What flows into `provider` blocks. This is decided from the source, because a provider given
//! an unknown may fall back to whatever cluster or account it can find.

use std::collections::BTreeSet;
use std::path::Path;

use super::Pending;
use super::modules::Call;
use super::trace::{Origin, Trace};
use crate::base::value::Data;
use crate::inspect::Root;

pub struct Reach {
    to_providers: Vec<Origin>,
    /// The variables, as `var.x`, that reach anything else.
    elsewhere: BTreeSet<String>,
    reads_data: bool,
    /// Why the root's own source cannot be read in full.
    unreadable: Option<String>,
}

impl Reach {
    /// Modules are found through `data_dir`, so the layer must be initialised.
    pub fn of(root: &Root, data_dir: &Path) -> Self {
        let calls = Call::all(root, data_dir);
        let (mut providers, mut rest) = (Trace::new(&calls), Trace::new(&calls));
        for (at, call) in calls.iter().enumerate() {
            for block in call.blocks() {
                match block.kind.as_str() {
                    "provider" => providers.toward(&provider(block.label(0), call), at, block.references()),
                    "module" => {
                        let child = call.children.get(block.label(0)).map(|child| &calls[*child]);
                        if let Some(child @ Call { unreadable: Some(why), .. }) = child {
                            let target =
                                format!("`{}`, which may configure a provider: {why}", child.address);
                            providers.toward(&target, at, block.references());
                            rest.toward("", at, block.references());
                        }
                        let repetition =
                            ["count", "for_each"].into_iter().filter_map(|name| block.body.value(name));
                        let lifecycle = block.body.blocks.iter().flat_map(|lifecycle| lifecycle.references());
                        rest.toward(
                            "",
                            at,
                            repetition.flat_map(|value| value.references()).chain(lifecycle).collect(),
                        );
                    }
                    // These pass values on, and keep none.
                    "locals" | "variable" | "ephemeral" => {}
                    "output" if call.parent.is_some() => {}
                    _ => rest.toward("", at, block.references()),
                }
            }
        }
        Self {
            reads_data: providers.reads_data || calls.iter().any(|call| call.unreadable.is_some()),
            to_providers: providers.origins,
            elsewhere: rest.origins.into_iter().map(|origin| origin.address).collect(),
            unreadable: calls[0].unreadable.clone(),
        }
    }

    /// Why the layer must be deferred without running a plan, if it must.
    pub fn blocked(&self, pending: &Pending) -> Option<String> {
        if let Some(why) = &self.unreadable {
            let waits =
                !pending.remote_states.is_empty() || pending.inputs.values().any(|input| !input.is_known());
            return waits.then(|| format!("a value that is not known yet may reach a provider: {why}"));
        }
        self.to_providers.iter().find_map(|origin| {
            let unknown = match origin.address.strip_prefix("var.") {
                Some(name) => is_unknown(&pending.inputs.get(name)?.data, &origin.path),
                None => {
                    let outputs = pending.remote_states.get(&origin.address)?;
                    match &origin.path[..] {
                        [part, ..] if part != "outputs" => false,
                        [_, name, rest @ ..] => is_unknown(&outputs.get(name)?.data, rest),
                        _ => outputs.values().any(|output| !output.is_known()),
                    }
                }
            };
            let name = [std::slice::from_ref(&origin.address), &origin.path].concat().join(".");
            unknown.then(|| format!("`{name}` is not known yet and reaches {}", origin.target))
        })
    }

    /// Whether the variable configures a provider and does nothing else.
    pub fn only_reaches_providers(&self, variable: &str) -> bool {
        let address = format!("var.{variable}");
        self.unreadable.is_none()
            && !self.elsewhere.contains(&address)
            && self.to_providers.iter().any(|origin| origin.address == address)
    }

    /// Whether a provider may be configured from a data source, such as a token that expires.
    pub fn provider_reads_data(&self) -> bool {
        self.reads_data
    }
}

fn provider(name: &str, call: &Call) -> String {
    match call.parent {
        Some(_) => format!("provider `{name}` in `{}`", call.address),
        None => format!("provider `{name}`"),
    }
}

/// A list counts as a whole, since it may be a set on its way.
fn is_unknown(data: &Data, path: &[String]) -> bool {
    match (data, path) {
        (Data::Map(entries), [key, rest @ ..]) => entries.get(key).is_some_and(|item| is_unknown(item, rest)),
        _ => !data.is_known(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::value::Value;
    use crate::inspect::Flavor;

    #[test]
    fn a_call_past_the_limit_counts_as_reaching() {
        let dir = tempfile::tempdir().unwrap();
        let mut text: String =
            (0..5_001).map(|n| format!("module \"m{n}\" {{ source = \"./child\" }}\n")).collect();
        text += "variable \"id\" {}\nmodule \"last\" {\n  source = \"./child\"\n  id = var.id\n}\n";
        std::fs::create_dir(dir.path().join("child")).unwrap();
        std::fs::write(dir.path().join("main.tf"), text).unwrap();
        let reach = Reach::of(&Root::read(dir.path(), Flavor::Terraform).unwrap(), &dir.path().join("data"));
        let pending = Pending { inputs: [("id".to_owned(), Value::unknown())].into(), ..Pending::default() };
        assert!(reach.blocked(&pending).unwrap().contains("too many module calls"));
    }
}
