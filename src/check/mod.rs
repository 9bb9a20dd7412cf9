//! Finds the mistakes that show only when the manifest and the roots' source are read together.
//! What the manifest shows by itself is found while the stack is built.

mod conversion;
mod environments;
mod findings;
mod inputs;
mod layer;
mod providers;
mod states;
mod wires;

use self::environments::Sample;
use self::findings::Findings;
use self::layer::Checker;
use self::states::Claims;
use crate::base::diagnostic::Diagnostic;
use crate::inspect::Roots;
use crate::manifest::Manifest;
use crate::stack::{LayerId, Options, Stack};

#[derive(Debug, Default)]
pub struct Checked {
    /// Each once, in the order of the files.
    pub findings: Vec<Diagnostic>,
    /// Names and patterns.
    pub environments: Vec<String>,
    /// How many different layers there are in all of them.
    pub layers: usize,
}

/// Checks the environment that `options` names, or else every one.
pub fn everything(manifest: &Manifest, options: &Options) -> Checked {
    let samples = match options.environment {
        None if !manifest.environments().is_empty() => Sample::all(manifest),
        _ => vec![Sample::given(options)],
    };
    let (mut roots, mut findings, mut claims) = (Roots::default(), Findings::default(), Claims::default());
    let mut names = std::collections::HashSet::new();
    for sample in &samples {
        let options = Options { environment: sample.name.clone(), ..options.clone() };
        let (stack, found) = Stack::build_lenient(manifest, &options, &mut roots);
        let all: Vec<_> = stack.ids().collect();
        claims.add(&stack, sample, &all);
        if !sample.is_second {
            findings.add(sample, found.into_iter().chain(Checker::new(&stack).check(&all)));
            names.extend(stack.layers.into_iter().map(|layer| layer.name));
        }
    }
    if options.environment.is_some() {
        claim_for_the_others(manifest, options, &mut roots, &mut claims);
    }
    let environments: Vec<_> =
        samples.into_iter().filter(|sample| !sample.is_second).filter_map(|sample| sample.label).collect();
    Checked {
        findings: findings.finish(claims.clashes(), environments.len()),
        environments,
        layers: names.len(),
    }
}

/// The errors and warnings that bear on a run of `selected`.
pub fn before_run(manifest: &Manifest, stack: &Stack, selected: &[LayerId]) -> Vec<Diagnostic> {
    let sample = Sample::given(&stack.options);
    let (mut roots, mut findings, mut claims) = (Roots::default(), Findings::default(), Claims::default());
    findings.add(&sample, stack.warnings.iter().cloned().chain(Checker::new(stack).check(selected)));
    claims.add(stack, &sample, selected);
    stack.layers.iter().filter(|layer| layer.has_folder()).for_each(|layer| roots.remember(&layer.root));
    claim_for_the_others(manifest, &stack.options, &mut roots, &mut claims);
    findings.finish(claims.clashes(), 1)
}

/// Other environments matter only for the states that they take. They are built without this
/// one's `--var` and `--input`, which may be just what sets it apart.
fn claim_for_the_others(manifest: &Manifest, options: &Options, roots: &mut Roots, claims: &mut Claims) {
    for sample in Sample::besides(manifest, options.environment.as_deref()) {
        let options = Options {
            environment: sample.name.clone(),
            engine: options.engine.clone(),
            ..Options::default()
        };
        claims.add(&Stack::build_lenient(manifest, &options, roots).0, &sample, &[]);
    }
}
