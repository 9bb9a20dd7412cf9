//! A saved plan, which is a zip file unless it is encrypted.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// `None` where it cannot be read.
pub fn entry(plan_file: &Path, name: &str) -> Option<Vec<u8>> {
    let mut archive = zip::ZipArchive::new(File::open(plan_file).ok()?).ok()?;
    let mut bytes = Vec::new();
    archive.by_name(name).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
