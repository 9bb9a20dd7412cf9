//! Getting from existing code to a stack: `adopt` for a folder of roots, `split` for one root.

pub mod adopt;
mod runner;
pub mod split;
mod toml;

use std::path::Path;

use runner::Runner;

fn names_opentofu(engine: &str) -> bool {
    Path::new(engine).file_name().is_some_and(|name| name.to_string_lossy().contains("tofu"))
}

/// Whether a root's own files show that OpenTofu runs it.
fn is_opentofu_root(dir: &Path) -> bool {
    let mut entries = dir.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == "tofu"))
        || std::fs::read_to_string(dir.join(".terraform.lock.hcl"))
            .is_ok_and(|lock| lock.contains("registry.opentofu.org"))
}

/// For a command that the user is to paste.
fn shell_word(text: &str) -> String {
    shlex::try_quote(&crate::report::clean(text)).unwrap_or_default().into_owned()
}
