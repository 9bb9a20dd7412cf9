//! Follows references backwards, through locals, resources and modules, to a root's inputs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::modules::{Call, REMOTE_STATE};
use crate::hcl::{Block, Body, Expr, ExprKind, Reference};

/// Cutting a path short only asks for more of a value, and ends the walk round a cycle.
const LONGEST_PATH: usize = 16;
const META_ARGUMENTS: [&str; 3] = ["count", "for_each", "depends_on"];

/// Steps into a value. `None` is a step that is not a plain name.
pub type Path<'a> = Vec<Option<&'a str>>;

/// A part of a root's variable, or of a read of a state, that a value depends on.
pub struct Origin {
    /// `var.x`, or the address of a `terraform_remote_state`.
    pub address: String,
    pub path: Vec<String>,
    /// What it reaches, as given to [`Trace::toward`].
    pub target: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Symbol<'a> {
    Variable(&'a str),
    Local(&'a str),
    Output(&'a str),
    Module(&'a str),
    /// The kind of block, and its two labels.
    Object(&'a str, &'a str, &'a str),
    /// Whatever a `depends_on` that names the module waits for.
    Everything,
}

/// Where an override file declares a thing again, both declarations count.
#[derive(Default)]
struct Definitions<'a> {
    values: BTreeMap<Symbol<'a>, Vec<&'a Expr>>,
    bodies: BTreeMap<Symbol<'a>, Vec<&'a Body>>,
}

impl<'a> Definitions<'a> {
    fn of(blocks: impl Iterator<Item = &'a Block>) -> Self {
        let mut found = Self::default();
        for block in blocks {
            let symbol = match block.kind.as_str() {
                "locals" => {
                    for local in &block.body.attributes {
                        found.values.entry(Symbol::Local(&local.name)).or_default().push(&local.value);
                    }
                    continue;
                }
                "output" => {
                    found
                        .values
                        .entry(Symbol::Output(block.label(0)))
                        .or_default()
                        .extend(block.body.value("value"));
                    continue;
                }
                "module" => Symbol::Module(block.label(0)),
                kind @ ("resource" | "data" | "ephemeral") => {
                    Symbol::Object(kind, block.label(0), block.label(1))
                }
                _ => continue,
            };
            found.bodies.entry(symbol).or_default().push(&block.body);
        }
        found
    }
}

type Need<'a> = (usize, Symbol<'a>, Path<'a>);

pub struct Trace<'a> {
    calls: &'a [Call],
    definitions: Vec<Definitions<'a>>,
    seen: BTreeSet<Need<'a>>,
    queue: VecDeque<Need<'a>>,
    pub origins: Vec<Origin>,
    pub reads_data: bool,
}

impl<'a> Trace<'a> {
    pub fn new(calls: &'a [Call]) -> Self {
        let definitions = calls.iter().map(|call| Definitions::of(call.blocks())).collect();
        Self {
            calls,
            definitions,
            seen: BTreeSet::new(),
            queue: VecDeque::new(),
            origins: Vec::new(),
            reads_data: false,
        }
    }

    /// Adds the origins of `references`, made in the module `at`, that were not found before.
    pub fn toward(&mut self, target: &str, at: usize, references: Vec<Reference<'a>>) {
        self.need_all(at, references);
        while let Some((at, symbol, path)) = self.queue.pop_front() {
            if let Some((address, path)) = self.follow(at, symbol, &path) {
                let path = path.iter().map_while(|step| step.map(str::to_owned)).collect();
                self.origins.push(Origin { address, path, target: target.to_owned() });
            }
        }
    }

    /// Queues what this part of a symbol is made from, and says if it is an origin itself.
    fn follow<'p>(
        &mut self,
        at: usize,
        symbol: Symbol<'a>,
        path: &'p [Option<&'a str>],
    ) -> Option<(String, &'p [Option<&'a str>])> {
        let call = &self.calls[at];
        let bodies = self.bodies(at, &symbol);
        let repeated = bodies.iter().any(|body| body.value("count").or(body.value("for_each")).is_some());
        let inside = if repeated { path.get(1..).unwrap_or_default() } else { path };
        match symbol {
            Symbol::Variable(name) => {
                let Some(parent) = call.parent else { return Some((format!("var.{name}"), path)) };
                for body in self.bodies(parent, &Symbol::Module(&call.name)) {
                    body.value(name).into_iter().for_each(|value| self.need_part(parent, value, path));
                }
            }
            Symbol::Local(_) | Symbol::Output(_) => {
                for value in self.definitions[at].values.get(&symbol).cloned().unwrap_or_default() {
                    self.need_part(at, value, path);
                }
            }
            Symbol::Module(name) => {
                let child =
                    call.children.get(name).copied().filter(|child| self.calls[*child].unreadable.is_none());
                for attribute in bodies.iter().flat_map(|body| &body.attributes) {
                    if child.is_none() || META_ARGUMENTS.contains(&attribute.name.as_str()) {
                        self.need_all(at, attribute.value.references());
                    }
                }
                for lifecycle in bodies.iter().flat_map(|body| &body.blocks) {
                    self.need_all(at, lifecycle.references());
                }
                let child = child?;
                match inside.first().copied().flatten().map(Symbol::Output) {
                    Some(output) if self.definitions[child].values.contains_key(&output) => {
                        self.need(child, output, inside[1..].to_vec());
                    }
                    _ => self.need(child, Symbol::Everything, Vec::new()),
                }
            }
            Symbol::Everything => {
                let Definitions { values, bodies } = &self.definitions[at];
                for symbol in values.keys().chain(bodies.keys()).cloned().collect::<Vec<_>>() {
                    self.need(at, symbol, Vec::new());
                }
            }
            // Only a provider knows which arguments an attribute is computed from, so all count.
            Symbol::Object(kind, ty, name) => {
                bodies.iter().for_each(|body| self.need_all(at, body.references()));
                self.reads_data |= kind == "data";
                if (kind, ty) == ("data", REMOTE_STATE) {
                    return Some((call.remote_state(name), inside));
                }
            }
        }
        None
    }

    fn bodies(&self, at: usize, symbol: &Symbol<'a>) -> Vec<&'a Body> {
        self.definitions[at].bodies.get(symbol).cloned().unwrap_or_default()
    }

    fn need_part(&mut self, at: usize, value: &'a Expr, path: &[Option<&'a str>]) {
        match (&value.unwrapped().kind, path) {
            (ExprKind::Object(entries), [Some(wanted), rest @ ..])
                if entries.iter().all(|(key, _)| key.as_str().is_some()) =>
            {
                for (_, item) in entries.iter().filter(|(key, _)| key.as_str() == Some(wanted)) {
                    self.need_part(at, item, rest);
                }
            }
            _ => {
                // A lone reference comes before any in its own index expressions.
                let mut references = value.references().into_iter();
                if value.as_reference().is_some() {
                    references.next().into_iter().for_each(|whole| self.need_reference(at, &whole, path));
                }
                self.need_all(at, references.collect());
            }
        }
    }

    fn need_all(&mut self, at: usize, references: Vec<Reference<'a>>) {
        references.iter().for_each(|reference| self.need_reference(at, reference, &[]));
    }

    fn need_reference(&mut self, at: usize, reference: &Reference<'a>, then: &[Option<&'a str>]) {
        let (symbol, used) = match (reference.root, reference.name(0), reference.name(1)) {
            ("var", Some(name), _) => (Symbol::Variable(name), 1),
            ("local", Some(name), _) => (Symbol::Local(name), 1),
            ("module", Some(name), _) => (Symbol::Module(name), 1),
            (kind @ ("data" | "ephemeral" | "resource"), Some(ty), Some(name)) => {
                (Symbol::Object(kind, ty, name), 2)
            }
            (ty, Some(name), _) => (Symbol::Object("resource", ty, name), 1),
            _ => return,
        };
        let path = match symbol {
            Symbol::Object(_, ty, _) if ty != REMOTE_STATE => Vec::new(),
            _ => {
                let steps = reference.steps[used..].iter().map(|step| step.name());
                steps.chain(then.iter().copied()).take(LONGEST_PATH).collect()
            }
        };
        self.need(at, symbol, path);
    }

    fn need(&mut self, at: usize, symbol: Symbol<'a>, path: Path<'a>) {
        let need = (at, symbol, path);
        if self.seen.insert(need.clone()) {
            self.queue.push_back(need);
        }
    }
}
