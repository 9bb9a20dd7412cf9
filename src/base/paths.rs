//! Paths as people want to read them.

use std::path::Path;

/// `path` relative to the working directory, unless that is longer.
pub fn shown(path: &Path) -> String {
    let relative = std::env::current_dir().ok().and_then(|here| pathdiff::diff_paths(path, here));
    match relative {
        Some(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
        Some(relative) if relative.as_os_str().len() < path.as_os_str().len() => {
            relative.display().to_string()
        }
        _ => path.display().to_string(),
    }
}
