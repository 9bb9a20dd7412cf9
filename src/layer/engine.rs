//! The engine, set up for one layer: its lock, environment, data directory and backend.

use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::sync::MutexGuard;

use super::commands::HookRunner;
use super::early_variables::EarlyVariables;
use super::progress::Progress;
use super::unit::{self, OpenCall};
use super::{InitMode, LayerContext, ResolvedInputs, bootstrap, init, state};
use crate::base::diagnostic::{Diagnostic, ErrorCode, Result};
use crate::base::process::Stop;
use crate::engine::state::State;
use crate::engine::{Engine, Flavor, Message, Session, errors, files, workspace_to_select};
use crate::event::{Level, Step};
use crate::preview::RootWithoutProviders;
use crate::stack::{Need, Settings};
use crate::workdir::{LayerLock, PreparedRoot, WorkDir};

pub struct LayerEngine<'a> {
    pub cx: LayerContext<'a>,
    pub program: Rc<Engine>,
    /// Each step asks the layer for its own `Need` before it relies on these.
    pub settings: &'a Settings,
    pub work_dir: WorkDir,
    /// For a `source` layer. It is dropped before the lock in `commands`.
    pub prepared: Option<PreparedRoot>,
    /// For a unit, while it is planned or applied.
    pub unit_call: Option<OpenCall>,
    pub commands: HookRunner<'a>,
    pub progress: Rc<Progress>,
    /// Owner-only, for files that hold secrets.
    pub folder: TempDir,
    pub early: EarlyVariables<'a>,
    /// The data directory has modules and providers, but no backend. Only a preview can be made.
    pub lacks_backend: bool,
    /// A state file for previews to plan on, in place of the layer's own state.
    pub trial_state: Option<PathBuf>,
    /// A `bootstrap` layer's state is in a local file, and not yet in its backend.
    pub is_bootstrapping: bool,
    /// A plan got past the engine's validation of the configuration.
    pub has_validated: bool,
    /// The engine gives way to those whose work is certainly needed.
    pub has_low_priority: bool,
    early_flags: Vec<OsString>,
    on_message: Box<dyn Fn(Message)>,
    _in_use: MutexGuard<'a, ()>,
}

impl<'a> LayerEngine<'a> {
    /// Waits until no other run or job has the layer.
    pub async fn lock(cx: LayerContext<'a>, inputs: ResolvedInputs, stop: &Stop) -> Result<Self> {
        let progress = Rc::new(Progress::new(&cx.shared.events, &cx.layer.name));
        let listener = Rc::clone(&progress);
        let program = cx.engine(stop).await?;
        let mut engine = Self {
            settings: cx.layer.settings_for(&[])?,
            early: EarlyVariables::of(cx, &program),
            program,
            _in_use: cx.cache.in_use.lock().await,
            commands: HookRunner::new(
                cx,
                Rc::new(wait_for_lock(cx, stop).await?),
                inputs,
                stop.clone(),
            )?,
            prepared: cx
                .layer
                .module
                .as_ref()
                .map(PreparedRoot::new)
                .transpose()?,
            folder: cx.shared.scratch.folder()?,
            work_dir: cx.work_dir(),
            lacks_backend: false,
            trial_state: None,
            unit_call: None,
            is_bootstrapping: false,
            has_validated: false,
            has_low_priority: false,
            early_flags: Vec::new(),
            on_message: Box::new(move |message| listener.on_message(message)),
            progress,
            cx,
        };
        engine.write_early_variables()?;
        bootstrap::resume(&mut engine)?;
        Ok(engine)
    }

    pub fn session(&self) -> Session<'_> {
        let data_dir = self.work_dir.relative_data();
        let stop = self.commands.stop.clone();
        let mut env = self.commands.env.clone();
        if !self.program.takes_variables_at_apply() {
            // OpenTofu before 1.11 needs these to open a saved plan, and refuses var files with one.
            for (name, value) in self.early.values(&self.commands.inputs) {
                let variable = self.cx.layer.root.variables.get(name);
                env.extend(files::tf_var(
                    name,
                    variable.and_then(|it| it.ty.as_ref()),
                    value,
                ));
            }
        }
        Session {
            workspace: workspace_to_select(
                &self.settings.location.backend,
                if self.is_bootstrapping {
                    "default"
                } else {
                    &self.settings.workspace
                },
            ),
            env,
            early_variables: self.early_flags.clone(),
            has_low_priority: self.has_low_priority,
            engine_lock: Some(&self.commands.lock.engine_lock),
            ..Session::new(
                &self.program,
                &self.work_dir.run,
                data_dir,
                stop,
                &*self.on_message,
            )
        }
    }

    /// Gets the credentials and variables for a call that reaches the backend.
    pub async fn connect(&mut self) -> Result<()> {
        unit::check_prepared(self.cx)?;
        self.commands
            .check_backend_env(&self.settings.location.backend)?;
        self.early.check(&self.commands.inputs)?;
        if self.program.flavor == Flavor::OpenTofu && self.program.evaluates_early() {
            // The var files may decide where the state is.
            self.cx.layer.settings_for(&[Need::VarFiles])?;
        }
        self.commands.fetch_credentials().await?;
        self.write_early_variables()
    }

    /// Writes the inputs that commands other than `plan` may need.
    pub fn write_early_variables(&mut self) -> Result<()> {
        self.early_flags =
            self.early
                .write(self.settings, &self.commands.inputs, self.folder.path())?;
        Ok(())
    }

    /// Makes an engine call, and repeats it while another state's first apply locks the database.
    pub async fn call<T>(&self, call: impl AsyncFn() -> Result<T>) -> Result<T> {
        let _folder = unit::hold_folder(self).await?;
        loop {
            let mut error = match call().await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            if errors::is_pg_database_lock(&error) {
                self.cx.log(
                    Level::Info,
                    "waiting for the first apply of another state in the same database",
                );
                if self.commands.stop.sleep(Duration::from_millis(200)).await {
                    continue;
                }
            }
            errors::add_help(
                &mut error,
                &self.cx.command_line("exec"),
                &self.cx.command_line("init"),
                self.program.command_name(),
            );
            return Err(error);
        }
    }

    /// Like `call`, but if the engine asks for an init that stackctl did not foresee, runs one first.
    pub async fn call_or_init<T>(&mut self, call: impl AsyncFn(Session) -> Result<T>) -> Result<T> {
        match self.call(async || call(self.session()).await).await {
            Err(error) if errors::needs_init(&error) => init::init(self, InitMode::Implied).await?,
            done => return done,
        }
        self.call(async || call(self.session()).await).await
    }

    /// Fails if the engine asks for an init.
    pub async fn pull_state(&self) -> Result<State> {
        if self.work_dir.lock_file.exists() {
            let copy = RootWithoutProviders::of(&self.work_dir.run)?;
            let session = Session {
                chdir: Some(copy.dir.clone()),
                data_dir: self.work_dir.data.clone(),
                ..self.session()
            };
            match self.call(async || session.state().await).await {
                // OpenTofu's backend settings may hold the root's path, which differs in the copy.
                Err(error) if errors::needs_init(&error) => {}
                done => return done,
            }
        }
        self.call(async || self.session().state().await).await
    }

    /// Reads the state now, from its file where that is possible. It may be a marker.
    pub async fn read_state_or_marker(&mut self) -> Result<State> {
        if let Some(state) = state::read_local(self.cx.layer)? {
            return Ok(state);
        }
        init::ensure_init(self).await?;
        self.connect().await?;
        self.cx.step(Step::Read, None);
        match self.pull_state().await {
            Err(error) if errors::needs_init(&error) => init::init(self, InitMode::Implied).await?,
            done => return done,
        }
        self.pull_state().await
    }

    pub async fn read_state(&mut self) -> Result<State> {
        let state = self.read_state_or_marker().await?;
        let Some(moved_to) = &state.moved_to else {
            return Ok(state);
        };
        Err(Diagnostic::error(format!("the state at {} was moved to {moved_to}", self.settings.location.identity))
            .code(ErrorCode::StateMoved)
            .at(&self.cx.layer.span, "")
            .note("only a marker is left there, so that its resources are not changed or created twice")
            .help("use the manifest that names the new location; to reuse the old one, delete the state there")
            .into())
    }
}

impl Drop for LayerEngine<'_> {
    fn drop(&mut self) {
        self.cx.events().idle(&self.cx.layer.name);
    }
}

async fn wait_for_lock(cx: LayerContext<'_>, stop: &Stop) -> Result<LayerLock> {
    let mut has_said = false;
    loop {
        let holder = match cx.dir().try_lock(cx.options().command)? {
            Ok(lock) => return Ok(lock),
            Err(holder) => holder,
        };
        if !has_said {
            cx.log(
                Level::Warning,
                &format!("waiting for {holder}, which holds this layer"),
            );
            cx.step(Step::Wait, Some(&holder));
            has_said = true;
        }
        // The holder may be changing the state.
        cx.cache.clear_state();
        if !stop.sleep(Duration::from_millis(100)).await {
            return Err(Diagnostic::error(format!("stopped while waiting for {holder}")).into());
        }
    }
}
