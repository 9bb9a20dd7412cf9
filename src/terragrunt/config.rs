//! The few settings of a unit that stackctl needs before it runs Terragrunt on it.
//!
//! A literal is read from the source. If any is computed, `terragrunt render` gives them all.
//! Inputs are never taken from there: it falls back to mocks, and rounds numbers.

use std::path::{Path, PathBuf};

use super::dependency::{Dependency, mocks_in};
use super::render::render;
use super::settings::at;
use super::sources::Sources;
use super::trace::{Shape, Tracer, hook_may_run};
use super::{OutputUse, Target, Unit};
use crate::base::diagnostic::{Diagnostic, ErrorCode, Result};
use crate::base::paths::resolved;
use crate::base::value::{Data, Outputs};
use crate::hcl::Block;

#[derive(Debug, Default)]
pub struct UnitConfig {
    pub dependencies: Vec<Dependency>,
    pub uses: Vec<OutputUse>,
    /// `terraform_binary`. A path is absolute.
    pub engine: Option<String>,
    pub prevents_destroy: bool,
    /// The folder of its module, if that is not downloaded.
    pub module: Option<PathBuf>,
    pub copies_lock_file: bool,
    /// To read its outputs, Terragrunt evaluates all of it and prepares its folder again.
    pub is_evaluated_whole: bool,
    /// Whether its source tells all that it does.
    is_traced: bool,
    pub has_extra_arguments: bool,
    /// The dependencies that ask for mocks in files that the unit only reads.
    mocked_elsewhere: Vec<(String, &'static str)>,
    hooks: Vec<Block>,
    /// Its files' text, to tell whether they mention a setting.
    text: String,
}

impl UnitConfig {
    /// `engine` is the one that the user has chosen for every unit.
    pub(super) fn read(unit: &Unit, engine: Option<&str>) -> Result<Self> {
        let sources = Sources::read(unit);
        let mut tracer = Tracer::default();
        let mut config = Self::default();
        let mut settings = Data::unknown();
        if let Some(sources) = &sources {
            sources.refuse_engine_block()?;
            sources
                .unmerged
                .iter()
                .for_each(|file| tracer.add_unmerged(file));
            sources
                .merged
                .iter()
                .for_each(|file| tracer.add(file, sources.merges_deeply));
            let elsewhere = sources.read_outputs_elsewhere(unit);
            config.is_traced = !tracer.is_incomplete && elsewhere.is_none();
            config.mocked_elsewhere = mocks_in(&elsewhere.unwrap_or_default())?;
            let terraform = sources
                .blocks("terraform")
                .flat_map(|block| &block.body.blocks)
                .collect::<Vec<_>>();
            config.has_extra_arguments = terraform
                .iter()
                .any(|block| block.kind == "extra_arguments");
            config.hooks = terraform
                .into_iter()
                .filter(|block| block.kind.ends_with("_hook"))
                .cloned()
                .collect();
            config.text = sources
                .merged
                .iter()
                .map(|file| &*file.source.text)
                .collect();
            settings = sources.settings();
        }
        config.uses = tracer.uses;
        config.is_evaluated_whole = tracer.reaches_remote_state;
        if !settings.is_known() {
            let written = at(&settings, &["terraform_binary"]).to_text();
            settings = render(unit, &config.uses, engine, written.as_deref())?;
        }
        config.take(unit, &settings);
        if !config.is_traced {
            config.assume_any_use(unit);
        }
        config.has_extra_arguments |= sources.is_none();
        // Hooks get the inputs in their environment.
        if config.has_hook("init") || (config.is_evaluated_whole && config.has_hook("output")) {
            let inputs = config
                .uses
                .iter_mut()
                .filter(|found| matches!(found.target, Target::Input(_) | Target::SomeInputs));
            inputs.for_each(|found| found.reaches_command = true);
        }
        Ok(config)
    }

    /// `settings` are in the form that `render --json` has.
    fn take(&mut self, unit: &Unit, settings: &Data) {
        let text = |path: &[&str]| at(settings, path).to_text().filter(|text| !text.is_empty());
        let is = |path: &[&str], value| at(settings, path).to_bool() == Some(value);
        self.engine = text(&["terraform_binary"]).map(|name| match name.contains('/') {
            true => unit.dir.join(name).to_string_lossy().into_owned(),
            false => name,
        });
        self.prevents_destroy = is(&["prevent_destroy"], true) || unit.is_never_destroyed;
        self.copies_lock_file = !is(&["terraform", "copy_terraform_lock_file"], false);
        self.module = text(&["terraform", "source"])
            .map(|source| resolved(&unit.dir.join(source.trim_start_matches("file://"))))
            .filter(|dir| dir.is_dir());
        self.is_evaluated_whole |= *at(settings, &["remote_state"]) == Data::Null
            || is(&["remote_state", "disable_dependency_optimization"], true);
        if let Data::Map(blocks) = at(settings, &["dependency"]) {
            let blocks = blocks
                .iter()
                .map(|(name, block)| Dependency::new(unit, name, block));
            self.dependencies = blocks.collect();
        }
        // A marker would lose to the mock wherever the two are merged.
        for dependency in self.dependencies.iter().filter(|it| it.merges_deeply) {
            let uses = self
                .uses
                .iter_mut()
                .filter(|found| found.dependency == dependency.name);
            uses.for_each(|found| found.is_direct = false);
        }
    }

    /// Takes every output of every upstream to be needed, anywhere.
    fn assume_any_use(&mut self, unit: &Unit) {
        self.is_evaluated_whole = true;
        for dir in &unit.dependencies {
            if self.dependencies.iter().all(|known| known.dir != *dir) {
                self.dependencies.push(Dependency::untraced(unit, dir));
            }
        }
        self.uses
            .extend(self.dependencies.iter().map(|dependency| OutputUse {
                dependency: dependency.name.clone(),
                path: Vec::new(),
                is_direct: false,
                is_required: false,
                reaches_command: true,
                shape: Shape::Any,
                target: Target::SomeInputs,
                span: unit.span.clone(),
            }));
    }

    /// The uses that its source shows, without those that are only assumed.
    pub(super) fn written_uses(&self) -> impl Iterator<Item = &OutputUse> {
        let uses = self.uses.iter();
        uses.filter(|found| self.is_traced || found.output().is_some())
    }

    /// The dependencies whose outputs Terragrunt asks for.
    pub fn read_dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.dependencies
            .iter()
            .filter(|dependency| dependency.mocked_by.is_none())
    }

    pub fn uses_by<'a>(
        &'a self,
        dependency: &'a Dependency,
    ) -> impl Iterator<Item = &'a OutputUse> {
        self.uses
            .iter()
            .filter(|found| found.dependency == dependency.name)
    }

    pub(super) fn uses_of<'a>(&'a self, dir: &'a Path) -> impl Iterator<Item = &'a OutputUse> {
        let dependencies = self
            .read_dependencies()
            .filter(move |dependency| dependency.dir == dir);
        dependencies.flat_map(|dependency| self.uses_by(dependency))
    }

    /// Whether an upstream's output may go into this input.
    pub fn may_wire(&self, input: &str) -> bool {
        self.spellings_into(input).next().is_some()
    }

    /// The spelling of each use of an output that may go into this input.
    pub fn spellings_into(&self, input: &str) -> impl Iterator<Item = String> {
        self.read_dependencies()
            .flat_map(|dependency| self.uses_by(dependency))
            .filter(move |found| found.target.may_reach(input))
            .map(OutputUse::spelling)
    }

    pub fn has_hook(&self, command: &str) -> bool {
        !self.is_traced || self.hooks.iter().any(|hook| hook_may_run(hook, command))
    }

    /// Whether an upstream's output may go into a generated file.
    pub(super) fn generates_from_outputs(&self) -> bool {
        !self.is_traced || self.uses.iter().any(OutputUse::is_outside_inputs)
    }

    pub fn has_error_hook(&self) -> bool {
        self.hooks
            .iter()
            .any(|hook| hook.kind == "error_hook" || hook.body.value("run_on_error").is_some())
    }

    /// Whether an output that is spelt so may go into this input.
    pub fn feeds(&self, spelling: &str, input: &str) -> bool {
        self.uses
            .iter()
            .filter(|found| found.target.may_reach(input))
            .any(|found| {
                let rest = spelling.strip_prefix(&found.spelling());
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
    }

    /// Whether the files that Terragrunt did not sign in its prepared folder are just those of its source.
    pub fn only_copies_source(&self) -> bool {
        self.is_traced && self.hooks.is_empty() && !self.text.contains("disable_signature")
    }

    /// Whether it may read files that `terragrunt find` does not list.
    pub fn may_read_other_files(&self) -> bool {
        !self.is_traced
            || ["file(", "run_cmd(", "extra_arguments"]
                .iter()
                .any(|word| self.text.contains(word))
    }

    /// The command that Terragrunt is asked for, to learn where the unit's root and state are. `plan`
    /// tells more, but must not run the hooks of a plan that is not made.
    pub fn locating_command(&self) -> &'static str {
        match self.has_hook("plan") || self.has_hook("init") || self.text.contains("TF_DATA_DIR") {
            true => "init",
            false => "plan",
        }
    }

    /// A warning for each dependency whose mocks the unit asks for and uses.
    pub fn mock_warnings(&self) -> Vec<Diagnostic> {
        let used = self
            .dependencies
            .iter()
            .filter(|it| self.uses_by(it).next().is_some());
        let own =
            used.filter_map(|dependency| Some((dependency.name.clone(), dependency.mocked_by?)));
        let warning = |(name, setting)| {
            Diagnostic::warning(format!(
                "the outputs of `dependency.{name}` are mocks, since it has `{setting}`"
            ))
            .code(ErrorCode::MockOutputs)
        };
        own.chain(self.mocked_elsewhere.clone())
            .map(warning)
            .collect()
    }

    /// `outputs` are those of the upstream in `dir`.
    pub(super) fn refuse_merged_mocks(&self, dir: &Path, outputs: &Outputs) -> Result<()> {
        for dependency in self
            .read_dependencies()
            .filter(|dependency| dependency.dir == dir)
        {
            dependency.refuse_merged_mocks(outputs, &Vec::from_iter(self.uses_by(dependency)))?;
        }
        Ok(())
    }
}
