//! What an engine inherits. Settings that could change its target or its mode are left out.

use crate::base::diagnostic::Diagnostic;
use crate::base::process::Environment;

/// For a variable that stackctl sets itself, what to use in its place.
pub fn is_reserved(name: &str) -> Option<&'static str> {
    match name {
        "TF_WORKSPACE" => Some("a layer's workspace is its `workspace` key"),
        "TF_DATA_DIR" => Some("each layer has its own data directory, under `.stackctl`"),
        _ if name.starts_with("TF_CLI_ARGS") => {
            Some("extra flags go in a layer's `args.init`, `args.plan` and `args.apply`")
        }
        _ => None,
    }
}

/// Our own environment, less what is reserved and the key to saved plans.
pub fn inherited_environment() -> Environment {
    let passes = |name: &str| is_reserved(name).is_none() && name != "STACKCTL_PLAN_KEY";
    let mut env: Environment =
        std::env::vars_os().filter(|(name, _)| passes(&name.to_string_lossy())).collect();
    // Asking for news of a newer version would hold up every one of a run's many calls.
    env.entry("CHECKPOINT_DISABLE".into()).or_insert_with(|| "1".into());
    env
}

/// One for each reserved variable that the user has set.
pub fn inherited_warnings() -> Vec<Diagnostic> {
    let set = std::env::vars_os().filter(|(_, value)| !value.is_empty());
    set.filter_map(|(name, _)| {
        let name = name.to_string_lossy();
        let warning = Diagnostic::warning(format!("{name} is set, and is not passed to the engine"));
        Some(warning.code("inherited-setting").help(is_reserved(&name)?))
    })
    .collect()
}
