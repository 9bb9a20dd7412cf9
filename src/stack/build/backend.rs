//! A backend block that is made from variables and locals, as OpenTofu allows.

use std::path::PathBuf;

use crate::base::diagnostic::Diagnostic;
use crate::inspect::Backend;
use crate::stack::expr::BeforeRun;
use crate::stack::fixed::Problems;
use crate::stack::layer::Layer;
use crate::stack::remote::known_variables;

/// The block with `variables` filled in. `None` where they may yet be set during a run.
pub fn filled_in(
    layer: &Layer,
    variables: &[&str],
    var_files: &[PathBuf],
    placing: &mut Problems,
) -> Option<Backend> {
    let block =
        layer.root.backend.as_ref().filter(|block| block.settings.values().any(|data| !data.is_known()))?;
    for name in variables {
        let input = layer.inputs.get(*name).map(|input| &input.expr);
        let Some(expr) = input.or(layer.env.get(&format!("TF_VAR_{name}"))) else { continue };
        match expr.references().first() {
            None => drop(placing.keep(expr.evaluate(&BeforeRun))),
            Some(output) => placing.push(
                Diagnostic::error(format!(
                    "the backend of `{}` is made from `var.{name}`, which an output sets",
                    layer.family()
                ))
                .code("misplaced-output")
                .at(&output.span, "wired here")
                .at(&block.span, "")
                .note("every state's place must be known before anything runs")
                .help(format!("set `inputs.{name}` to a constant or a `${{var.NAME}}`")),
            ),
        }
    }
    let is_settled = variables.is_empty() || (layer.env_command.is_none() && layer.writing_hook().is_none());
    is_settled.then(|| layer.root.backend_given(&known_variables(layer), var_files))?
}
