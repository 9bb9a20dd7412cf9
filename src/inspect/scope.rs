//! Evaluates expressions through variables, locals, `terraform.workspace` and `path`.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use super::tree::ModuleTree;
use crate::base::value::Data;
use crate::hcl::{Expr, unknown};

/// These bound the stack and the memory that locals built from locals can take.
const LONGEST_CHAIN: usize = 24;
const HEAVIEST_VALUE: usize = 1 << 16;
const DEEPEST_VALUE: usize = 32;

pub(super) struct Evaluator<'a> {
    tree: &'a ModuleTree,
    /// The root's. One that is absent is unknown.
    variables: BTreeMap<String, Data>,
    workspace: Data,
    known: RefCell<HashMap<(usize, String), Data>>,
    chain: Cell<usize>,
}

impl<'a> Evaluator<'a> {
    pub fn new(tree: &'a ModuleTree, variables: BTreeMap<String, Data>, workspace: Data) -> Self {
        Self { tree, variables, workspace, known: RefCell::default(), chain: Cell::new(0) }
    }

    /// For what holds however the root is run.
    pub fn of_constants(tree: &'a ModuleTree) -> Self {
        Self::new(tree, BTreeMap::new(), unknown())
    }

    pub fn evaluate(&self, node: usize, expr: &Expr) -> Data {
        expr.evaluate(&|root, name| self.lookup(node, root, name))
    }

    pub fn lookup(&self, node: usize, root: &str, name: &str) -> Data {
        match (root, name) {
            ("terraform" | "tofu", "workspace") => self.workspace.clone(),
            ("path", "root") => Data::String(".".to_owned()),
            ("path", "module") => self.path_of(node).map_or_else(unknown, Data::String),
            ("var", _) if node == 0 => self.variables.get(name).cloned().unwrap_or_else(unknown),
            ("var" | "local", _) => self.remembered(node, format!("{root}.{name}")),
            _ => unknown(),
        }
    }

    fn path_of(&self, node: usize) -> Option<String> {
        let dir = |node: usize| Some(&self.tree.nodes[node].module.as_ref()?.dir);
        let relative = pathdiff::diff_paths(dir(node)?, dir(0)?)?;
        Some(if node == 0 { "." } else { relative.to_str()? }.to_owned())
    }

    /// The expression that gives `local.x` or a child module's `var.x`, and the node it is in.
    pub fn definition(&self, node: usize, address: &str) -> Option<(usize, &'a Expr)> {
        let item = self.tree.nodes[node].module.as_ref()?.item(address)?;
        if address.starts_with("local.") {
            return Some((node, item.value(item.name())?));
        }
        let (caller, call) = self.tree.call(node)?;
        call.value(item.name())
            .map(|given| (caller, given))
            .or(item.value("default").map(|default| (node, default)))
    }

    fn remembered(&self, node: usize, address: String) -> Data {
        let key = (node, address);
        if let Some(known) = self.known.borrow().get(&key) {
            return known.clone();
        }
        let Some((node, expr)) = self.definition(node, &key.1).filter(|_| self.chain.get() < LONGEST_CHAIN)
        else {
            return unknown();
        };
        // Unknown while it is worked out, which ends a cycle.
        self.known.borrow_mut().insert(key.clone(), unknown());
        self.chain.update(|length| length + 1);
        let value = self.evaluate(node, expr);
        self.chain.update(|length| length - 1);
        let value = if weight(&value, 0) > HEAVIEST_VALUE { unknown() } else { value };
        self.known.borrow_mut().insert(key, value.clone());
        value
    }
}

fn weight(data: &Data, depth: usize) -> usize {
    const NODE: usize = 8;
    NODE + match data {
        _ if depth > DEEPEST_VALUE => HEAVIEST_VALUE,
        Data::String(text) => text.len(),
        Data::List(items) => items.iter().map(|item| weight(item, depth + 1)).sum(),
        Data::Map(entries) => entries.iter().map(|(key, item)| key.len() + weight(item, depth + 1)).sum(),
        _ => 0,
    }
}
