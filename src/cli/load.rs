//! From the command line to a stack, and to the layers selected in it.

use super::global::Global;
use crate::base::diagnostic::Result;
use crate::manifest::Manifest;
use crate::stack::{Filter, Options, Selection, Stack};

pub fn options(global: &Global, inputs: &[String]) -> Options {
    // CI systems set a variable to nothing more readily than they unset it.
    let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
    Options {
        environment: given(&global.environment),
        vars: global.vars.clone(),
        inputs: inputs.to_vec(),
        engine: given(&global.engine),
    }
}

pub fn stack(global: &Global, inputs: &[String]) -> Result<(Manifest, Stack)> {
    let manifest = Manifest::load(global.file.as_deref())?;
    let stack = Stack::build(&manifest, &options(global, inputs))?;
    Ok((manifest, stack))
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Select {
    /// Layers by name or glob; `web` means all its instances [default: all]
    #[arg(value_name = "LAYER")]
    pub layers: Vec<String>,

    /// Only layers with this tag; given more than once, with any of them
    #[arg(long = "tag", value_name = "TAG", help_heading = "Selection")]
    pub tags: Vec<String>,

    /// Leave out these layers, by name or glob
    #[arg(long, value_name = "LAYER", help_heading = "Selection")]
    pub exclude: Vec<String>,

    #[arg(skip)]
    pub changed_since: Option<String>,

    /// Add all that the selected layers depend on
    #[arg(long, help_heading = "Selection")]
    pub with_upstream: bool,

    /// Add all that depends on the selected layers
    #[arg(long, help_heading = "Selection")]
    pub with_downstream: bool,
}

impl Select {
    pub fn resolve(&self, _: &Manifest, stack: &Stack) -> Result<Selection> {
        stack.select(Filter {
            names: &self.layers,
            tags: &self.tags,
            exclude: &self.exclude,
            changed: None,
            with_upstream: self.with_upstream,
            with_downstream: self.with_downstream,
        })
    }

    pub fn is_all(&self) -> bool {
        self.layers.is_empty()
            && self.tags.is_empty()
            && self.exclude.is_empty()
            && self.changed_since.is_none()
    }
}
