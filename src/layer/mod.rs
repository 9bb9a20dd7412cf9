//! The executor, which plans or applies one layer. It is handed resolved inputs, returns an
//! outcome, and knows nothing of the other layers in the run.

mod apply;
mod bootstrap;
mod cache;
mod commands;
mod context;
mod early_variables;
mod engine;
pub mod errored_state;
mod executor;
mod expressions;
mod fingerprint;
pub mod guards;
mod init;
mod inputs;
pub mod marks;
mod migrate;
mod operation;
mod origins;
mod plan;
mod plan_errors;
mod plan_json;
mod plan_request;
mod planned_values;
mod preview;
mod progress;
pub mod rename;
mod secrets;
pub mod state;
mod state_edit;
pub mod unit;
mod version;
mod written_files;

pub use apply::ApplyOutcome;
pub use cache::LayerCache;
pub use commands::{hook_may_run, layer_environment};
pub use context::{LayerContext, LayerOptions, SharedContext};
pub use executor::Executor;
pub use expressions::evaluate_expressions;
pub use fingerprint::plan_inputs;
pub use init::InitMode;
pub use inputs::{
    RemoteOutputs, ResolvedInputs, UpstreamOutput, UpstreamOutputs, is_missing_output, remote_reads,
};
pub use migrate::migrate_state;
pub use operation::Operation;
pub use origins::{Declared, OriginFinder, Origins, declared};
pub use plan::LayerPlan;
pub use plan_request::{PlanMode, PlanRequest};
pub use planned_values::allow_for_planned_values;
pub use preview::{Deferral, PreviewOutcome, UpstreamChanges, current_root, preview};
pub use secrets::hide_settings;
pub use state_edit::StateCopy;
