//! The variables that the engine needs before it plans, as for a module's source or a state's key.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::{LayerContext, ResolvedInputs};
use crate::base::diagnostic::{Diagnostic, Error, ErrorCode, Result};
use crate::base::digest::digest;
use crate::base::value::Value;
use crate::engine::{Engine, Flavor, files, flag};
use crate::stack::Settings;

pub struct EarlyVariables<'a> {
    cx: LayerContext<'a>,
    names: BTreeSet<String>,
    /// Those that find or decrypt the state.
    for_state: BTreeSet<String>,
    /// OpenTofu may need any variable in a downloaded module, or for `TF_ENCRYPTION`.
    is_open_ended: bool,
}

impl<'a> EarlyVariables<'a> {
    pub fn of(cx: LayerContext<'a>, engine: &Engine) -> Self {
        let mut early = Self {
            cx,
            names: BTreeSet::new(),
            for_state: BTreeSet::new(),
            is_open_ended: false,
        };
        if engine.evaluates_early() {
            early.names = cx.layer.root.early_variables();
            early.for_state = cx.layer.root.state_variables();
            early.is_open_ended = engine.flavor == Flavor::OpenTofu;
        }
        early
    }

    /// Writes the inputs that the engine may need in `folder`. Returns `-var-file` flags for the
    /// layer's own var files, and then for those inputs.
    pub fn write(
        &self,
        settings: &Settings,
        inputs: &ResolvedInputs,
        folder: &Path,
    ) -> Result<Vec<OsString>> {
        if self.names.is_empty() && !self.is_open_ended {
            return Ok(Vec::new());
        }
        let layer = self.cx.layer;
        let has_downloads = !layer.root.tree.is_complete();
        let is_passed = |name: &String| {
            let references = layer.inputs[name].expr.references();
            // An optional output that was not looked up has given its fallback.
            let is_looked_up = references.iter().all(|to| {
                inputs
                    .outputs
                    .0
                    .contains_key(&(to.layer, to.output.clone()))
            });
            references.is_empty() || self.names.contains(name) || (has_downloads && is_looked_up)
        };
        let values = inputs.variables.iter();
        let file = folder.join("early.tfvars.json");
        files::write_values(
            &file,
            values.filter(|(name, value)| value.is_known() && is_passed(name)),
        )?;
        let var_files = settings.var_files.iter().filter(|file| file.exists());
        Ok(var_files
            .chain([&file])
            .map(|file| flag("-var-file=", file))
            .collect())
    }

    pub fn values<'b>(
        &self,
        inputs: &'b ResolvedInputs,
    ) -> impl Iterator<Item = (&'b String, &'b Value)> {
        let variables = inputs.variables.iter();
        variables.filter(|(name, _)| self.names.contains(*name))
    }

    /// Fails if the engine needs an input that has no value yet.
    pub fn check(&self, inputs: &ResolvedInputs) -> Result<()> {
        self.missing(inputs)
            .next()
            .map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Each input that the engine needs and that has no value yet, with the reason.
    pub fn missing(&self, inputs: &ResolvedInputs) -> impl Iterator<Item = (&String, Error)> {
        self.certain().filter_map(|name| {
            let is_for_state = self.for_state.contains(name);
            let error = match inputs.variable_errors.get(name) {
                // A default is enough to load the root, but would find or encrypt the wrong state.
                Some(_) if !is_for_state && !self.is_required(name) => return None,
                Some(error) => error.clone(),
                None if inputs.variables.get(name)?.is_known() => return None,
                None => self.not_known_yet(name).into(),
            };
            let action = if is_for_state {
                "read the state of"
            } else {
                "load the root of"
            };
            let layer = &self.cx.layer.name;
            let why = format!("the engine cannot {action} `{layer}` without `var.{name}`");
            let noted = error.0.into_iter().map(|found| found.note(why.clone()));
            Some((name, Error(noted.collect())))
        })
    }

    /// A digest of all that may give these variables their values.
    pub fn digest(&self, settings: &Settings, inputs: &ResolvedInputs) -> String {
        let mut facts = Vec::new();
        for name in self.certain() {
            let variable = format!("TF_VAR_{name}");
            let values = [inputs.variables.get(name), inputs.env.get(&variable)];
            let digests = values.map(|value| value.map(|value| value.data.digest()));
            facts.push(format!(
                "{name} {digests:?} {:?}",
                std::env::var_os(variable)
            ));
        }
        if !facts.is_empty() {
            for file in self.cx.layer.root.var_files(&settings.var_files) {
                facts.extend(std::fs::read(&file.path).ok().map(digest));
            }
        }
        digest(facts.join("\0"))
    }

    /// In a root that cannot be read whole, every variable may be early, but none is known to be.
    fn certain(&self) -> impl Iterator<Item = &String> {
        let is_read = self.cx.layer.root.unreadable.is_empty();
        self.names.iter().filter(move |_| is_read)
    }

    fn is_required(&self, name: &str) -> bool {
        let variable = self.cx.layer.root.variables.get(name);
        variable.is_some_and(|variable| variable.required)
    }

    fn not_known_yet(&self, name: &str) -> Diagnostic {
        let outputs: Vec<_> = self.cx.layer.inputs[name]
            .expr
            .references()
            .iter()
            .map(|to| format!("`{}.{}`", self.cx.stack[to.layer].name, to.output))
            .collect();
        Diagnostic::error(format!(
            "the engine needs `var.{name}` before it can plan, and {} is not known yet",
            outputs.join(" or ")
        ))
        .code(ErrorCode::MissingOutput)
    }
}
