//! Planning one layer.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use tempfile::TempDir;

use super::plan_json::{hooks_read_plans, plan_json, read_plan};
use super::secrets::hide_plan_secrets;
use super::state::CachedState;
use super::unit;
use super::written_files::written_files;
use super::{Executor, PlanMode, PlanRequest, ResolvedInputs, guards};
use crate::base::diagnostic::{Context, Diagnostic, Error, Result};
use crate::base::private;
use crate::base::value::{Outputs, Value};
use crate::engine::plan::Plan;
use crate::engine::plan_file::PlanSummary;
use crate::engine::state::State;
use crate::engine::{Planned, Session, files, flag};
use crate::event::{Status, Step};
use crate::inspect::Source;
use crate::preview::{PreviewDir, planned_outputs};
use crate::saved_plan::{SavedLayerPlan, WrittenFile};
use crate::stack::{HookPoint, Need};

/// An owner-only folder with a layer's inputs in a var file.
pub struct VariableFiles {
    folder: Rc<TempDir>,
    /// `-var-file` for the layer's own var files, and then for its inputs.
    pub flags: Vec<OsString>,
}

pub struct LayerPlan {
    pub inputs: ResolvedInputs,
    /// A resource or an output changes.
    pub has_changes: bool,
    /// Even with no changes, applying may record a new dependency or a refreshed attribute.
    pub alters_state: bool,
    /// Empty unless it has changes, or a hook needs it.
    pub plan: Plan,
    /// The outputs afterwards, if it has changes.
    pub outputs: Outputs,
    pub diff: Option<String>,
    /// What a preview had to do without.
    pub caveats: Vec<&'static str>,
    /// How long the engine took over it.
    pub seconds: f64,
    /// The state that it was made on.
    pub state: Rc<CachedState>,
    pub source: Option<Source>,
    /// The files that its data sources wrote, relative to the root.
    pub written: BTreeSet<String>,
    /// Their content, unless this is a preview.
    pub files: Vec<WrittenFile>,
    pub warnings: Vec<Diagnostic>,
    /// The variables that `env_command` set, which the engine's plan keeps.
    pub fetched_variables: BTreeMap<String, Value>,
    pub(super) variables: VariableFiles,
}

pub(super) struct PlanFailure {
    pub error: Error,
    /// What the engine had planned by then. The oldest engines save no plan after an error.
    pub partial: Box<Plan>,
}

impl From<Error> for PlanFailure {
    fn from(error: Error) -> Self {
        Self {
            error,
            partial: Box::default(),
        }
    }
}

impl LayerPlan {
    pub fn file(&self) -> PathBuf {
        self.variables.folder.path().join("tfplan")
    }
}

impl Executor<'_> {
    /// Runs `before_plan`, after any init.
    pub async fn run_before_plan(&mut self, inputs: &ResolvedInputs) -> Result<()> {
        if self.has_hook(HookPoint::BeforePlan) {
            self.use_inputs(inputs)?;
            self.ensure_init().await?;
            self.run_hook(HookPoint::BeforePlan).await?;
        }
        Ok(())
    }

    /// Plans the layer. It runs no hook but `before_init`.
    pub async fn plan(
        &mut self,
        inputs: &ResolvedInputs,
        request: PlanRequest<'_>,
    ) -> Result<LayerPlan> {
        self.try_plan(inputs, request)
            .await
            .map_err(|failure| failure.error)
    }

    pub(super) async fn try_plan(
        &mut self,
        inputs: &ResolvedInputs,
        request: PlanRequest<'_>,
    ) -> Result<LayerPlan, PlanFailure> {
        unit::begin_plan(self, inputs).await?;
        match self.make_plan(inputs, request).await {
            Ok(mut plan) => {
                unit::end_plan(self, &mut plan, request.preview_dir.is_some()).await?;
                Ok(plan)
            }
            Err(failure) => {
                unit::end(self, Some(&failure.error)).await?;
                Err(failure)
            }
        }
    }

    async fn make_plan(
        &mut self,
        inputs: &ResolvedInputs,
        request: PlanRequest<'_>,
    ) -> Result<LayerPlan, PlanFailure> {
        let cx = self.cx;
        cx.layer.settings_for(&[Need::Plan])?;
        let began = Instant::now();
        let mut plan = self.empty_plan(inputs, request.preview_dir).await?;
        plan.source = request.with_source.then(|| cx.layer.source()).transpose()?;
        let file = plan.file();
        // The inputs have just been written there. File times come from a coarser clock than ours.
        let folder = plan.variables.folder.path().metadata();
        let written_before = folder
            .and_then(|folder| folder.modified())
            .context(|| "cannot read the plan's folder".into())?;
        let planned = self.call_plan(&mut plan, request).await?;

        let counts_drift = request.mode == PlanMode::RefreshOnly;
        let summary = PlanSummary::read(&file);
        plan.has_changes = planned.has_changes
            || summary
                .is_some_and(|summary| summary.has_changes || (counts_drift && summary.has_drift));
        if plan.has_changes || summary.is_none() || hooks_read_plans(cx.layer) {
            let session = self.session_in(request.preview_dir);
            let json = plan_json(self, &file, request).await?;
            let (read, json) = read_plan(
                cx,
                json,
                &plan.variables.folder,
                &plan.inputs,
                request.preview_dir,
            )?;
            plan.plan = read;
            if let Some(source) = &plan.source {
                let work_dir = &self.engine.work_dir;
                let dir = request
                    .preview_dir
                    .map_or(&work_dir.run, |preview| &preview.dir);
                let tree = cx.layer.root.installed_tree(&work_dir.data);
                plan.written = written_files(dir, &tree, source, json.get(), written_before);
                if request.preview_dir.is_none() {
                    let files = plan
                        .written
                        .iter()
                        .map(|path| WrittenFile::read(dir, path.clone()));
                    plan.files = files.collect::<Result<_>>()?;
                }
            }
            plan.has_changes |=
                plan.plan.has_changes() || (counts_drift && !plan.plan.resource_drift.is_empty());
            plan.outputs = planned_outputs(&file, &plan.plan);
            cx.events().hide_sensitive(plan.outputs.values());
            if request.with_diff {
                plan.diff = planned.diff.filter(|_| plan.has_changes);
                add_diff(&session, &mut plan).await?;
            }
        }
        self.log_warnings(&plan);
        if let Some(dir) = request.preview_dir {
            plan.diff = plan.diff.map(|diff| dir.restore_diff(&diff));
        }
        plan.alters_state = plan.has_changes
            || State::from_plan(&file)
                .is_none_or(|refreshed| refreshed.content != plan.state.state.content);
        plan.seconds = began.elapsed().as_secs_f64();
        Ok(plan)
    }

    /// Runs the engine's `plan`.
    async fn call_plan(
        &mut self,
        plan: &mut LayerPlan,
        request: PlanRequest<'_>,
    ) -> Result<Planned, PlanFailure> {
        let file = plan.file();
        let flags = [plan.variables.flags.clone(), request.flags(self)].concat();
        // A remote run's text is a log, in which the diff and the errors cannot be told apart.
        let is_remote = matches!(&*self.engine.settings.location.backend, "cloud" | "remote");
        let run = async |session: Session<'_>| {
            if request.with_diff && !is_remote {
                session.plan_with_diff(&file, &flags).await
            } else {
                session.plan(&file, &flags).await
            }
        };
        // Those of an earlier plan no longer apply.
        self.engine.progress.take_warnings();
        let mut called = if let Some(dir) = request.preview_dir {
            self.cx.step(Step::Preview, None);
            self.engine
                .call(async || run(self.session_in(Some(dir))).await)
                .await
        } else {
            self.cx.step(Step::Plan, self.purpose);
            self.engine.call_or_init(run).await
        };
        // The engine saves a plan that has errors too, unless the configuration is invalid.
        self.engine.has_validated |= file.exists();
        plan.warnings = self.engine.progress.take_warnings();
        // An error may quote a secret that only the unfinished plan marks.
        let mut partial = Box::<Plan>::default();
        if called.is_err()
            && file.exists()
            && let Ok(json) = plan_json(self, &file, request).await
            && let Ok(unfinished) = Plan::parse(json.get())
        {
            hide_plan_secrets(self.cx.events(), &unfinished);
            *partial = unfinished;
        }
        if let Some(dir) = request.preview_dir {
            if let Err(error) = &mut called {
                let invalid = error.0.iter().filter_map(|found| dir.input_error(found));
                Error::unless_empty(invalid.collect())?;
                restore_paths(dir, &mut error.0);
            }
            restore_paths(dir, &mut plan.warnings);
        }
        self.add_warnings(&plan.warnings);
        called.map_err(|error| {
            self.log_warnings(plan);
            PlanFailure { error, partial }
        })
    }

    fn log_warnings(&self, plan: &LayerPlan) {
        for warning in &plan.warnings {
            self.engine.progress.log_warning(warning);
        }
    }

    pub fn add_warnings(&self, warnings: &[Diagnostic]) {
        self.engine.progress.add_warnings(warnings);
    }

    /// The engine's warnings about the latest plan and its apply, each once.
    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = self.engine.progress.take_warnings();
        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert((warning.message.clone(), warning.notes.clone())));
        warnings
    }

    /// Returns a speculative plan with `inputs` in place of its own, if it was made on the same
    /// values and on the state that the run now has.
    pub fn reuse_speculative_plan(
        &mut self,
        speculative: Option<LayerPlan>,
        inputs: &ResolvedInputs,
    ) -> Option<LayerPlan> {
        let version = &self.cx.cache.state()?.state.version;
        let plan = speculative.filter(|plan| {
            plan.inputs.has_same_values(inputs) && plan.state.state.version == *version
        })?;
        self.use_inputs(inputs).ok()?;
        self.add_warnings(&plan.warnings);
        Some(LayerPlan {
            inputs: inputs.clone(),
            ..plan
        })
    }

    /// Gets the diff of a plan that was made without one, and has to be shown after all.
    pub async fn add_diff(&self, plan: &mut LayerPlan) -> Result<()> {
        add_diff(&self.engine.session(), plan).await
    }

    /// Turns a layer of a saved plan back into a plan that `apply` takes.
    pub async fn restore(
        &mut self,
        inputs: &ResolvedInputs,
        saved: &SavedLayerPlan,
        engine_plan: &[u8],
    ) -> Result<LayerPlan> {
        let plan = LayerPlan {
            has_changes: saved.status == Status::Planned,
            alters_state: true,
            plan: saved.plan.clone(),
            diff: saved.diff.clone(),
            ..self.empty_plan(inputs, None).await?
        };
        private::write(&plan.file(), engine_plan)?;
        for file in &saved.files {
            file.restore(&self.engine.work_dir.run)?;
        }
        hide_plan_secrets(self.cx.events(), &plan.plan);
        if hooks_read_plans(self.cx.layer) {
            let json = self.engine.session().show_json(&plan.file()).await?;
            read_plan(self.cx, json, &plan.variables.folder, inputs, None)?;
        }
        Ok(plan)
    }

    /// Fails if `after_plan` or `protect` refuses the plan.
    pub async fn check_plan(&mut self, plan: &LayerPlan) -> Result<()> {
        self.run_hook(HookPoint::AfterPlan).await?;
        let lost = plan
            .plan
            .changes()
            .into_iter()
            .filter(|change| change.deletes());
        guards::check_protection(self.cx, lost.map(|change| change.address).collect())
    }

    /// Initialises the layer, gets its credentials, and writes the inputs that the engine is to read.
    pub async fn prepare(
        &mut self,
        inputs: &ResolvedInputs,
        preview_dir: Option<&PreviewDir>,
    ) -> Result<VariableFiles> {
        let settings = self.cx.layer.settings_for(&[Need::State, Need::VarFiles])?;
        self.use_inputs(inputs)?;
        self.ensure_init().await?;
        self.engine.connect().await?;
        let folder = Rc::new(self.cx.shared.scratch.folder()?);
        let file = folder.path().join("inputs.tfvars.json");
        let is_passed = |name: &String| preview_dir.is_none_or(|dir| !dir.supplied.contains(name));
        files::write_values(
            &file,
            inputs.variables.iter().filter(|(name, _)| is_passed(name)),
        )?;
        let flags = settings
            .present_var_files()
            .chain([&file])
            .map(|file| flag("-var-file=", file))
            .collect();
        let flags = unit::variable_flags(self.cx).unwrap_or(flags);
        Ok(VariableFiles { folder, flags })
    }

    async fn empty_plan(
        &mut self,
        inputs: &ResolvedInputs,
        preview_dir: Option<&PreviewDir>,
    ) -> Result<LayerPlan> {
        Ok(LayerPlan {
            state: self.state().await?,
            variables: self.prepare(inputs, preview_dir).await?,
            fetched_variables: self.engine.commands.fetched_variables.clone(),
            inputs: inputs.clone(),
            has_changes: false,
            alters_state: false,
            plan: Plan::default(),
            outputs: Outputs::new(),
            diff: None,
            caveats: Vec::new(),
            seconds: 0.0,
            source: None,
            written: BTreeSet::new(),
            files: Vec::new(),
            warnings: Vec::new(),
        })
    }

    pub(super) fn session_in(&self, preview_dir: Option<&PreviewDir>) -> Session<'_> {
        let session = self.engine.session();
        match preview_dir {
            Some(dir) => Session {
                chdir: Some(dir.dir.clone()),
                data_dir: dir.data_dir.clone(),
                ..session
            },
            None => session,
        }
    }
}

fn restore_paths(dir: &PreviewDir, diagnostics: &mut [Diagnostic]) {
    for found in diagnostics {
        for text in found.notes.iter_mut().chain([&mut found.message]) {
            *text = dir.restore_message(text);
        }
    }
}

async fn add_diff(session: &Session<'_>, plan: &mut LayerPlan) -> Result<()> {
    if plan.has_changes && plan.diff.is_none() {
        plan.diff = Some(session.show(&plan.file()).await?);
    }
    Ok(())
}
