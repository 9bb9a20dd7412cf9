//! Where a unit uses its dependencies' outputs.
//!
//! A marker that stands for an unknown gives a wrong answer, silently, in any function or
//! comparison. So only the source can tell which inputs may be believed.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::diagnostic::Span;
use crate::hcl::{Attribute, Block, Body, Expr, ExprKind, File, Reference, StepKind};

/// Terragrunt may run these for a unit that is only being located, or whose outputs are being read.
const EARLY_COMMANDS: [&str; 4] = [
    "init",
    "init-from-module",
    "output",
    "terragrunt-read-config",
];
const TAKE_LISTS: [&str; 13] = [
    "chunklist",
    "coalescelist",
    "compact",
    "concat",
    "contains",
    "distinct",
    "element",
    "flatten",
    "reverse",
    "slice",
    "sort",
    "tolist",
    "toset",
];
const TAKE_MAPS: [&str; 5] = ["keys", "lookup", "merge", "tomap", "values"];

#[derive(Clone, Debug)]
pub struct OutputUse {
    /// The label of the `dependency` block.
    pub dependency: String,
    /// The output's name, and then the keys and indexes that are written after it. Empty for all outputs.
    pub path: Vec<String>,
    /// Whether the value arrives as it is: alone, or in a list, an object or a string.
    pub is_direct: bool,
    /// False under `try`, or in a branch that may not be taken.
    pub is_required: bool,
    /// A command may see the value while the unit is only being located, so no marker can stand for it.
    pub reaches_command: bool,
    pub shape: Shape,
    pub target: Target,
    pub span: Span,
}

impl OutputUse {
    pub fn output(&self) -> Option<&String> {
        self.path.first()
    }

    pub(super) fn is_outside_inputs(&self) -> bool {
        matches!(self.target, Target::FileOrHook | Target::Setup)
    }

    /// Whether a marker would do harm here even while the unit is only being located.
    pub(super) fn needs_real_value(&self) -> bool {
        self.target == Target::Setup || self.reaches_command
    }

    /// `dependency.vpc.outputs.id`, with no further steps.
    pub fn spelling(&self) -> String {
        let output = self
            .output()
            .map(|name| format!(".{name}"))
            .unwrap_or_default();
        format!("dependency.{}.outputs{output}", self.dependency)
    }
}

/// What the value goes into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Input(String),
    /// Inputs whose names the source does not give.
    SomeInputs,
    /// An input that a later one replaces.
    Replaced,
    /// A generated file or a hook. A marker does no harm there while the unit is only being located.
    FileOrHook,
    /// Anything else, such as the source or the backend.
    Setup,
}

impl Target {
    pub(super) fn may_reach(&self, input: &str) -> bool {
        match self {
            Self::Input(name) => name == input,
            Self::SomeInputs => true,
            Self::Replaced | Self::FileOrHook | Self::Setup => false,
        }
    }
}

/// The kind of value that the expression around a use is likely to accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Any,
    Number,
    Bool,
    /// Something to repeat over.
    Items,
    List,
    Map,
}

#[derive(Clone, Copy)]
struct Context<'a> {
    target: &'a Target,
    is_direct: bool,
    is_required: bool,
    shape: Shape,
}

#[derive(Default)]
pub struct Tracer {
    pub uses: Vec<OutputUse>,
    /// Some use names no dependency, as `dependency[local.name]` does.
    pub is_incomplete: bool,
    /// An output goes into what Terragrunt reads to find the state, such as `remote_state` or `iam_role`.
    pub reaches_remote_state: bool,
    /// The names of the inputs in the files read so far.
    inputs: Vec<String>,
    /// Whether one of those files has inputs whose names are not written.
    has_other_inputs: bool,
}

impl Tracer {
    /// Files are added with the lowest precedence first. `merges_deeply` is for the unit as a whole.
    pub fn add(&mut self, file: &File, merges_deeply: bool) {
        for attribute in &file.body.attributes {
            let first = self.uses.len();
            match attribute.name.as_str() {
                "inputs" => self.add_inputs(file, &attribute.value, merges_deeply),
                _ => self.add_value(file, &attribute.value, &Target::Setup),
            }
            self.reaches_remote_state |= attribute.name != "inputs" && self.uses.len() > first;
        }
        for block in &file.body.blocks {
            let first = self.uses.len();
            self.add_block(file, block);
            self.reaches_remote_state |= block.kind == "remote_state" && self.uses.len() > first;
        }
    }

    /// For a file whose settings the unit does not take, though Terragrunt evaluates them.
    pub fn add_unmerged(&mut self, file: &File) {
        self.add_body(file, &file.body, &Target::Replaced);
    }

    fn add_block(&mut self, file: &File, block: &Block) {
        for attribute in &block.body.attributes {
            let target = match is_harmless(file, block, attribute) {
                true => Target::FileOrHook,
                false => Target::Setup,
            };
            let first = self.uses.len();
            self.add_value(file, &attribute.value, &target);
            // A function or a `for` could make a generated file declare anything.
            for found in self.uses[first..]
                .iter_mut()
                .filter(|found| !found.is_direct && block.kind == "generate")
            {
                found.target = Target::Setup;
            }
        }
        for inner in &block.body.blocks {
            self.add_block(file, inner);
        }
    }

    fn add_body(&mut self, file: &File, body: &Body, target: &Target) {
        for attribute in &body.attributes {
            self.add_value(file, &attribute.value, target);
        }
        for block in &body.blocks {
            self.add_body(file, &block.body, target);
        }
    }

    fn add_inputs(&mut self, file: &File, inputs: &Expr, merges_deeply: bool) {
        let inherited = self.uses.len();
        let had_other_inputs = self.has_other_inputs;
        let earlier_names = self.inputs.len();
        self.add_entries(file, inputs, if merges_deeply { inherited } else { 0 });
        if !merges_deeply {
            return;
        }
        // A deep merge joins lists and maps across files, which a marker cannot take part in.
        let (earlier, own) = self.inputs.split_at(earlier_names);
        for (index, found) in self.uses.iter_mut().enumerate() {
            let (names, has_others) = match index < inherited {
                true => (own, self.has_other_inputs),
                false => (earlier, had_other_inputs),
            };
            found.is_direct &= match &found.target {
                Target::Input(name) => !has_others && !names.contains(name),
                Target::SomeInputs => !has_others && names.is_empty(),
                _ => true,
            };
        }
    }

    /// An entry replaces any of the same name among the uses from `replaces_from` on.
    fn add_entries(&mut self, file: &File, inputs: &Expr, replaces_from: usize) {
        match &inputs.unwrapped().kind {
            ExprKind::Call(call) if call.function() == "merge" && !call.expands => {
                for argument in &call.arguments {
                    self.add_entries(file, argument, replaces_from);
                }
            }
            ExprKind::Object(entries) => {
                for (key, value) in entries {
                    let Some(name) = key.as_str() else {
                        self.has_other_inputs = true;
                        self.add_indirect(file, key, &Target::SomeInputs);
                        self.add_value(file, value, &Target::SomeInputs);
                        continue;
                    };
                    let target = Target::Input(name.to_owned());
                    for found in self.uses[replaces_from..]
                        .iter_mut()
                        .filter(|found| found.target == target)
                    {
                        found.target = Target::Replaced;
                    }
                    self.inputs.push(name.to_owned());
                    self.add_value(file, value, &target);
                }
            }
            _ => {
                self.has_other_inputs = true;
                let first = self.uses.len();
                self.add_value(file, inputs, &Target::SomeInputs);
                // Only the set of all outputs has keys that are known when its values are not.
                for found in self.uses[first..]
                    .iter_mut()
                    .filter(|found| !found.path.is_empty())
                {
                    found.is_direct = false;
                }
            }
        }
    }

    fn add_indirect(&mut self, file: &File, expr: &Expr, target: &Target) {
        let first = self.uses.len();
        self.add_value(file, expr, target);
        self.uses[first..]
            .iter_mut()
            .for_each(|found| found.is_direct = false);
    }

    fn add_value(&mut self, file: &File, expr: &Expr, target: &Target) {
        let context = Context {
            target,
            is_direct: true,
            is_required: true,
            shape: Shape::Any,
        };
        self.walk(file, expr, context);
    }

    fn walk(&mut self, file: &File, expr: &Expr, outer: Context) {
        let expr = expr.unwrapped();
        let inner = |shape| Context {
            is_direct: false,
            shape,
            ..outer
        };
        let optional = |shape| Context {
            is_required: false,
            ..inner(shape)
        };
        let part = Context {
            shape: Shape::Any,
            ..outer
        };
        if let Some(reference) = expr.as_reference().filter(|it| it.root == "dependency") {
            self.add_reference(file, &reference, outer);
            for key in expr.children().into_iter().skip(1) {
                self.walk(file, key, inner(Shape::Any));
            }
            return;
        }
        match &expr.kind {
            ExprKind::Tuple(items) | ExprKind::Template(items) => {
                items.iter().for_each(|item| self.walk(file, item, part));
            }
            ExprKind::Object(entries) => {
                for (key, value) in entries {
                    self.walk(file, key, inner(Shape::Any));
                    self.walk(file, value, part);
                }
            }
            ExprKind::Call(call) => {
                let first = self.uses.len();
                for (index, argument) in call.arguments.iter().enumerate() {
                    let context = match (call.function(), index) {
                        ("try" | "can", _) => optional(outer.shape),
                        ("concat" | "coalescelist", _) | ("join" | "formatlist", 1) => {
                            inner(Shape::List)
                        }
                        ("merge", _) => inner(Shape::Map),
                        (name, 0) if TAKE_LISTS.contains(&name) => inner(Shape::List),
                        (name, 0) if TAKE_MAPS.contains(&name) => inner(Shape::Map),
                        ("tonumber" | "min" | "max", _) => inner(Shape::Number),
                        _ => inner(Shape::Any),
                    };
                    self.walk(file, argument, context);
                }
                if call.function() == "run_cmd" {
                    self.guard_commands(expr, first);
                }
            }
            ExprKind::Conditional(arms, otherwise) => {
                let first = self.uses.len();
                for (condition, then) in arms {
                    self.walk(file, condition, inner(Shape::Bool));
                    self.walk(file, then, optional(outer.shape));
                }
                self.walk(file, otherwise, optional(outer.shape));
                self.guard_commands(expr, first);
            }
            ExprKind::For(each) => {
                let first = self.uses.len();
                self.walk(file, &each.collection, inner(Shape::Items));
                for child in expr.children().into_iter().skip(1) {
                    self.walk(file, child, optional(Shape::Any));
                }
                self.guard_commands(expr, first);
            }
            ExprKind::Not(operand) => self.walk(file, operand, inner(Shape::Bool)),
            ExprKind::Negate(operand) => self.walk(file, operand, inner(Shape::Number)),
            ExprKind::Operation(operands, _) => {
                let has_number = operands
                    .iter()
                    .any(|operand| operand.literal().kind() == "a number");
                let shape = if has_number {
                    Shape::Number
                } else {
                    Shape::Any
                };
                operands
                    .iter()
                    .for_each(|operand| self.walk(file, operand, inner(shape)));
            }
            _ => expr
                .children()
                .into_iter()
                .for_each(|child| self.walk(file, child, inner(Shape::Any))),
        }
    }

    /// A marker must not reach a command, or decide which one runs.
    fn guard_commands(&mut self, expr: &Expr, first: usize) {
        if expr.calls().iter().any(|call| call.function() == "run_cmd") {
            self.uses[first..]
                .iter_mut()
                .for_each(|found| found.reaches_command = true);
        }
    }

    fn add_reference(&mut self, file: &File, reference: &Reference, context: Context) {
        let Some(dependency) = reference.name(0) else {
            self.is_incomplete = true;
            return;
        };
        let is_outputs = reference.name(1) == Some("outputs");
        if !is_outputs && reference.name(1).is_some() {
            return;
        }
        let steps = reference
            .steps
            .get(2..)
            .filter(|_| is_outputs)
            .unwrap_or_default();
        let path: Vec<_> = steps
            .iter()
            .map_while(|step| match &step.kind {
                StepKind::Attribute(name) => Some(name.clone()),
                StepKind::Index(key) => key.literal().to_text(),
                StepKind::Splat => None,
            })
            .collect();
        let shape = match steps.get(path.len()).map(|step| &step.kind) {
            Some(StepKind::Splat) => Shape::Items,
            Some(_) => Shape::List,
            None => context.shape,
        };
        self.uses.push(OutputUse {
            dependency: dependency.to_owned(),
            is_direct: context.is_direct && is_outputs && path.len() == steps.len(),
            is_required: context.is_required,
            reaches_command: false,
            target: context.target.clone(),
            span: file.span(&reference.range_through(3)),
            path,
            shape,
        });
    }
}

/// Whether a marker in this setting can neither move the state, stay in a file, nor reach a command.
fn is_harmless(file: &File, block: &Block, attribute: &Attribute) -> bool {
    static PLACES_STATE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(backend|cloud|encryption)\b").expect("the pattern is valid")
    });
    match (block.kind.as_str(), attribute.name.as_str()) {
        ("generate", "contents") => {
            let if_exists = block.body.value("if_exists").and_then(Expr::as_str);
            if_exists.is_some_and(|how| how.starts_with("overwrite"))
                && !PLACES_STATE.is_match(file.text(&attribute.range))
        }
        ("before_hook" | "after_hook" | "error_hook", "execute") => !EARLY_COMMANDS
            .iter()
            .any(|command| hook_may_run(block, command)),
        _ => false,
    }
}

/// Whether a hook's `commands` name this one, or are not written out.
pub fn hook_may_run(hook: &Block, command: &str) -> bool {
    let commands = hook.body.value("commands").map(Expr::literal);
    commands.is_none_or(|commands| !commands.is_known() || commands.texts().contains(&command))
}
