//! A provider that is configured from a resource of its own root: the mistake that layers cure.

use std::collections::{HashMap, VecDeque};

use crate::base::diagnostic::{Diagnostic, Span};
use crate::base::paths::shown;
use crate::inspect::{Item, Kind, Module, ModuleTree, Root, address_of};

/// An item of a node in the module tree.
type Place = (usize, usize);

pub fn self_configured(root: &Root) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (node, module) in root.tree.read_nodes() {
        for (index, provider) in
            module.items.iter().enumerate().filter(|(_, item)| item.kind == Kind::Provider)
        {
            let Some((source, chain)) = trace(&root.tree, (node, index)) else { continue };
            let name = provider.address.trim_start_matches("provider.");
            let address =
                format!("{}{}", root.tree.nodes[source.0].prefix, item_at(&root.tree, source).address);
            let mut warning = Diagnostic::warning(format!(
                "provider `{name}` is configured from `{address}`, which the same root makes"
            ));
            for (step, span) in chain.iter().enumerate() {
                warning =
                    warning.at(span, if step == 0 { "the provider needs this" } else { "which needs this" });
            }
            found.push(
                warning
                    .code("provider-from-resource")
                    .at(&item_at(&root.tree, source).span(), "made here")
                    .note("while it is being made or replaced, the provider has no settings and may fall back to others")
                    .help(format!(
                        "put what uses the provider in a later layer: `stackctl split {} --into DIR`",
                        shown(&root.dir)
                    )),
            );
        }
    }
    found
}

fn module_at(tree: &ModuleTree, node: usize) -> &Module {
    tree.nodes[node].module.as_ref().expect("a place is in a module that was read")
}

fn item_at(tree: &ModuleTree, (node, item): Place) -> &Item {
    &module_at(tree, node).items[item]
}

/// The nearest resource that `start` needs, and the references that lead to it. What a downloaded
/// module gives is taken to come from a resource.
fn trace(tree: &ModuleTree, start: Place) -> Option<(Place, Vec<Span>)> {
    let mut reached_by: HashMap<Place, (Place, Span)> = HashMap::new();
    let mut pending = VecDeque::from([start]);
    while let Some(place) = pending.pop_front() {
        for (next, span) in needs(tree, place) {
            if next == start || reached_by.contains_key(&next) {
                continue;
            }
            reached_by.insert(next, (place, span));
            if matches!(item_at(tree, next).kind, Kind::Resource | Kind::Module) {
                let steps = std::iter::successors(reached_by.get(&next), |(from, _)| reached_by.get(from));
                let mut chain: Vec<_> = steps.map(|(_, span)| span.clone()).collect();
                chain.reverse();
                return Some((next, chain));
            }
            pending.push_back(next);
        }
    }
    None
}

/// What an item refers to, through the variables and outputs of local modules.
fn needs(tree: &ModuleTree, place @ (node, _): Place) -> Vec<(Place, Span)> {
    let item = item_at(tree, place);
    let (node, references) = match (item.kind, tree.call(node)) {
        (Kind::Variable, Some((caller, call))) if let Some((file, given)) = call.attribute(item.name()) => {
            (caller, given.value.references().into_iter().map(|reference| (file, reference)).collect())
        }
        (Kind::Variable, _) => return Vec::new(),
        _ => (node, item.references()),
    };
    let module = module_at(tree, node);
    let mut needed = Vec::new();
    for (file, reference) in references {
        let Some(index) = address_of(&reference).and_then(|(address, _)| module.index_of(&address)) else {
            continue;
        };
        let span = file.span(&reference.range);
        let target = &module.items[index];
        let child = tree.nodes[node].children.get(target.name()).filter(|_| target.kind == Kind::Module);
        let Some((child, called)) =
            child.and_then(|&child| Some((child, tree.nodes[child].module.as_ref()?)))
        else {
            needed.push(((node, index), span));
            continue;
        };
        // The output's name follows the instance key, if there is one. Without it, all are needed.
        let named =
            reference.name(1 + usize::from(target.value("count").or(target.value("for_each")).is_some()));
        let outputs = called.items.iter().enumerate().filter(|(_, output)| {
            output.kind == Kind::Output && named.is_none_or(|name| name == output.name())
        });
        needed.extend(outputs.map(|(output, _)| ((child, output), span.clone())));
    }
    needed
}
