//! Finds what the expressions of a root are made from: inputs, resources, data sources and files.

use std::ops::Range;
use std::path::Path;

use super::ResolvedInputs;
use crate::engine::address::resource_of;
use crate::hcl::{Block, Call, Expr, ExprKind, File, Reference};
use crate::inspect::{
    FILE_FUNCTIONS, Follow, Item, Kind, ModuleTree, Trace, TracedItem, address_of,
};
use crate::stack::Layer;

/// What a value is made from. The lists have the nearest first.
#[derive(Clone, Default)]
pub struct Origins {
    /// A data source, a file outside the module or a command, any of which an upstream may affect.
    pub outside: bool,
    /// Any file, or the time of the plan.
    pub file_or_time: bool,
    /// Inputs and outputs read from states, named as in `ResolvedInputs::wired`. An output that has no
    /// value is here too, and `ADDRESS.outputs` stands for all.
    pub inputs: Vec<String>,
    /// The root's variables that a var file could set.
    pub other_variables: Vec<String>,
    /// Managed resources, without instance keys.
    pub resources: Vec<String>,
    /// One of `inputs` is not known yet, or is not in its upstream's state yet.
    pub unknown_input: bool,
}

/// Whether the configuration still has a resource's block.
pub enum Declared<'a> {
    At(usize, &'a Item),
    Gone,
    /// A module on the way to it cannot be read.
    Unknown,
}

pub struct OriginFinder<'a> {
    pub layer: &'a Layer,
    pub tree: &'a ModuleTree,
    pub inputs: &'a ResolvedInputs,
}

/// Some of the expressions of one item.
pub struct Expressions<'a> {
    pub node: usize,
    pub item: &'a Item,
    references: Vec<(&'a File, Reference<'a>)>,
    calls: Vec<&'a Call>,
}

/// Finds the block of a resource instance.
pub fn declared<'a>(tree: &'a ModuleTree, instance: &str) -> Declared<'a> {
    let resource = resource_of(instance);
    let mut rest = resource.as_str();
    let mut node = 0;
    loop {
        let is_whole = tree.nodes[node].why_incomplete().is_none();
        let Some(module) = tree.module(node).filter(|_| is_whole) else {
            return Declared::Unknown;
        };
        let call = rest
            .strip_prefix("module.")
            .and_then(|it| it.split_once('.'));
        let Some((name, inner)) = call else {
            return module
                .item(rest)
                .map_or(Declared::Gone, |item| Declared::At(node, item));
        };
        let Some(child) = tree.nodes[node].children.get(name) else {
            return Declared::Gone;
        };
        node = *child;
        rest = inner;
    }
}

impl<'a> OriginFinder<'a> {
    /// The origins of the named arguments of a resource, or of all of them if none is named.
    pub fn of_arguments(&self, instance: &str, names: &[&str]) -> Origins {
        let expressions = match declared(self.tree, instance) {
            Declared::At(node, item) if names.is_empty() => Expressions::all(node, item),
            Declared::At(node, item) => Expressions::named(node, item, names),
            Declared::Gone | Declared::Unknown => return Origins::default(),
        };
        self.of(vec![expressions], Follow::ValuesUpToResources)
    }

    /// All that reaches a resource, through other resources too.
    pub fn behind_resource(&self, instance: &str) -> Origins {
        let Declared::At(node, item) = declared(self.tree, instance) else {
            return Origins::default();
        };
        self.of(vec![Expressions::all(node, item)], Follow::Values)
    }

    pub fn of_output(&self, name: &str, follow: Follow) -> Origins {
        let root = self.tree.module(0);
        let output = root.and_then(|root| root.item(&format!("output.{name}")));
        let value = output.map(|output| Expressions::named(0, output, &["value"]));
        self.of(Vec::from_iter(value), follow)
    }

    /// The origins of the `count`, `for_each` or `enabled` of a resource and of the modules around it.
    pub fn of_keys(&self, instance: &str) -> Origins {
        let Declared::At(node, item) = declared(self.tree, instance) else {
            return Origins::default();
        };
        let levels = std::iter::successors(Some((node, item)), |(node, _)| self.tree.call(*node));
        let keys = levels.map(|(node, item)| {
            // The limit ends a cycle, which the engine would have refused.
            let chain = std::iter::successors(Some(item), |item| self.repeats_like(node, item));
            Expressions::keys(node, chain.take(32).last().unwrap_or(item))
        });
        self.of(keys.collect(), Follow::ValuesUpToResources)
    }

    /// The resource `a.b`, if `item` has `for_each = a.b` or `count = length(a.b)`.
    fn repeats_like(&self, node: usize, item: &Item) -> Option<&'a Item> {
        let mut value = item.value("for_each").or(item.value("count"))?.unwrapped();
        if let ExprKind::Call(call) = &value.kind
            && call.function() == "length"
        {
            value = call.arguments.first()?;
        }
        let reference = value.as_reference()?;
        let (address, used) = address_of(&reference)?;
        let other = self.tree.module(node)?.item(&address)?;
        (used == reference.steps.len() && other.kind == Kind::Resource && other.is_repeated())
            .then_some(other)
    }

    pub fn of(&self, mut pending: Vec<Expressions<'a>>, follow: Follow) -> Origins {
        let mut origins = Origins::default();
        let mut trace = Trace::new(self.tree, follow);
        while let Some(Expressions {
            node,
            item,
            references,
            calls,
        }) = pending.pop()
        {
            let uses = |root: &str| {
                references
                    .iter()
                    .any(|(_, reference)| reference.root == root)
            };
            origins.add_calls(calls);
            origins.outside |= uses("self") && item.kind == Kind::Data;
            let mut needs = Vec::new();
            if uses("self") {
                needs.extend(trace.behind(node, item.references()));
            }
            if uses("each") || uses("count") {
                let keys = Expressions::keys(node, item);
                origins.add_calls(keys.calls);
                needs.extend(trace.behind(node, keys.references));
            }
            // A module's variable takes its value from the caller.
            if item.kind == Kind::Variable
                && let Some((caller, call)) = self.tree.call(node)
            {
                pending.push(Expressions::named(caller, call, &[item.name()]));
            }
            needs.extend(trace.behind(node, references));
            for need in needs {
                if need.item.kind == Kind::Variable && need.node > 0 {
                    pending.push(Expressions::none(need.node, need.item));
                }
                // The keys of a repeated module are part of its value.
                if need.item.kind == Kind::Module {
                    pending.push(Expressions::keys(need.node, need.item));
                }
                self.add(&mut origins, &need, follow);
            }
        }
        origins
    }

    fn add(&self, origins: &mut Origins, need: &TracedItem, follow: Follow) {
        let TracedItem { node, item, .. } = *need;
        let address = format!("{}{}", self.tree.nodes[node].prefix, item.address);
        if item.kind != Kind::Resource || follow != Follow::ValuesUpToResources {
            origins.add_calls(item.calls());
        }
        match item.kind {
            Kind::Variable
                if node == 0
                    && let Some(config) = self.layer.unit_config() =>
            {
                let used = self.inputs.unit.used.iter();
                for (name, value) in used.filter(|(name, _)| config.feeds(name, item.name())) {
                    origins.unknown_input |= !value.is_known();
                    origins.inputs.push(name.clone());
                }
                origins.inputs.extend(config.spellings_into(item.name()));
                origins.outside |= config.may_read_other_files();
                // A var file outranks a unit's inputs.
                origins.other_variables.push(item.name().to_owned());
            }
            Kind::Variable if node == 0 => match self.inputs.variables.get(item.name()) {
                Some(value) => {
                    origins.unknown_input |= !value.is_known();
                    origins.inputs.push(item.name().to_owned());
                }
                None => {
                    origins.other_variables.push(item.name().to_owned());
                    let from_env = self.layer.env.get(&format!("TF_VAR_{}", item.name()));
                    origins.outside |= self.layer.env_command.is_some()
                        || self.layer.writing_hook().is_some()
                        || from_env.is_some_and(|expr| !expr.references().is_empty());
                }
            },
            Kind::Data | Kind::Ephemeral => match self.inputs.remote_states.get(&address) {
                Some(remote) => {
                    origins.unknown_input |= remote.is_planned;
                    let named = |name: &str| format!("{address}.outputs.{name}");
                    if let Some(name) = need.path.get(1).copied().flatten() {
                        origins.inputs.push(named(name));
                    } else {
                        let each = remote.outputs.keys().map(|name| named(name));
                        origins.inputs.extend(each);
                        origins.inputs.push(format!("{address}.outputs"));
                    }
                }
                None => origins.outside = true,
            },
            Kind::Resource => origins.resources.push(address),
            Kind::Module => {
                let child = self.tree.nodes[node].children.get(item.name());
                origins.outside |=
                    child.is_none_or(|child| self.tree.nodes[*child].why_incomplete().is_some());
            }
            _ => {}
        }
    }
}

impl Origins {
    fn add_calls(&mut self, calls: Vec<&Call>) {
        for call in calls {
            self.outside |= reads_file(call) && !reads_own_file(call);
            self.file_or_time |= reads_file(call) || call.function() == "plantimestamp";
        }
    }
}

impl<'a> Expressions<'a> {
    fn none(node: usize, item: &'a Item) -> Self {
        Self {
            node,
            item,
            references: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn all(node: usize, item: &'a Item) -> Self {
        Self {
            node,
            item,
            references: item.references(),
            calls: item.calls(),
        }
    }

    /// The attributes and nested blocks with these names, and such attributes of `lifecycle`.
    pub fn named(node: usize, item: &'a Item, names: &[&str]) -> Self {
        let mut found = Self::none(node, item);
        for (file, attribute) in names.iter().filter_map(|name| item.attribute(name)) {
            found.add_value(file, &attribute.value);
        }
        for (file, block) in item.blocks() {
            if block.kind == "lifecycle" {
                for value in names.iter().filter_map(|name| block.body.value(name)) {
                    found.add_value(file, value);
                }
            } else if names.contains(&block.kind.as_str()) || names.contains(&block.label(0)) {
                found.add_block(file, block);
            }
        }
        found
    }

    /// The `count`, `for_each` or `enabled` of a block.
    fn keys(node: usize, item: &'a Item) -> Self {
        let mut found = Self::named(node, item, &["count", "for_each"]);
        if let Some((file, enabled)) = item.enabled() {
            found.add_value(file, enabled);
        }
        found
    }

    /// The attributes and nested blocks on a line, or the whole item if the line is its header.
    pub fn on_line(node: usize, item: &'a Item, path: &Path, line: usize) -> Option<Self> {
        for part in item.parts.iter().filter(|part| part.file.path() == path) {
            let file = &*part.file;
            let mut lengths = file.source.text.split_inclusive('\n').map(str::len);
            let start: usize = lengths.by_ref().take(line.checked_sub(1)?).sum();
            let end = start + lengths.next()?;
            let is_on_line = |range: &Range<usize>| range.start < end && start < range.end;
            let block = part.block();
            if !is_on_line(part.local().map_or(&block.range, |local| &local.range)) {
                continue;
            }
            if part.local().is_some() || is_on_line(&block.header) {
                return Some(Self::all(node, item));
            }
            let mut found = Self::none(node, item);
            for attribute in block
                .body
                .attributes
                .iter()
                .filter(|attribute| is_on_line(&attribute.range))
            {
                found.add_value(file, &attribute.value);
            }
            for nested in block
                .body
                .blocks
                .iter()
                .filter(|nested| is_on_line(&nested.range))
            {
                found.add_block(file, nested);
            }
            return Some(found);
        }
        None
    }

    fn add_value(&mut self, file: &'a File, value: &'a Expr) {
        self.references.extend(
            value
                .references()
                .into_iter()
                .map(|reference| (file, reference)),
        );
        self.calls.extend(value.calls());
    }

    fn add_block(&mut self, file: &'a File, block: &'a Block) {
        self.references.extend(
            block
                .references()
                .into_iter()
                .map(|reference| (file, reference)),
        );
        self.calls.extend(block.body.calls());
    }
}

fn reads_file(call: &Call) -> bool {
    FILE_FUNCTIONS.contains(&call.function()) || call.function() == "fileset"
}

/// Whether the file is certainly inside its module's folder.
fn reads_own_file(call: &Call) -> bool {
    let is_own = |path: &Expr| {
        let mut texts = path
            .children()
            .into_iter()
            .chain([path])
            .filter_map(Expr::as_str);
        path.references()
            .iter()
            .all(|reference| reference.root == "path")
            && !texts.any(|text| text.contains(".."))
            && !path
                .as_str()
                .is_some_and(|text| text.starts_with(['/', '~']))
            && path.calls().is_empty()
    };
    call.arguments.first().is_some_and(is_own)
}
