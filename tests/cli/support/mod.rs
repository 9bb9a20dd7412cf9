//! What the tests are written with: projects, runs of the binary, and real servers.

mod cases;
mod decoy;
mod engine;
mod hcp;
pub mod http;
mod mirror;
mod module_server;
mod project;
mod registry;
mod run;
mod servers;
mod shim;
mod shown_plans;
mod terminal;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

pub(crate) use cases::cases;
use indoc::formatdoc;

pub use decoy::Decoy;
pub use engine::{Engine, on_both, tools};
pub use hcp::Hcp;
pub use module_server::ModuleServer;
pub use project::Project;
pub use registry::Registry;
pub use run::{Run, Running};
pub use servers::{Moto, Postgres, S3, free_port, is_listening, is_root};
pub use shim::Calls;
pub use shown_plans::ShownPlans;
pub use terminal::Terminal;

/// Makes OpenTofu write plans that only it can read.
pub const PLAN_ENCRYPTION: &str = indoc::indoc! {r#"
    terraform {
      encryption {
        key_provider "pbkdf2" "key" {
          passphrase = "correct-horse-battery-staple"
          iterations = 200000
        }
        method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
        plan { method = method.aes_gcm.method }
      }
    }
"#};

/// Only a test that hangs comes near this.
const TIMEOUT: Duration = Duration::from_secs(300);

/// Polls until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "gave up waiting until {what}");
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > TIMEOUT {
            return false;
        }
        thread::sleep(
            (start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
    true
}

/// Whether the process still runs. One that has ended but was never waited for does not.
pub fn is_alive(pid: u32) -> bool {
    let ps = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output();
    ps.expect("ps runs")
        .stdout
        .trim_ascii()
        .first()
        .is_some_and(|state| *state != b'Z')
}

/// The `tls` provider takes a proxy, and never dials it for these tests.
pub fn tls_provider(expression: &str) -> String {
    formatdoc! {r#"
        provider "tls" {{
          proxy {{
            url      = "http://127.0.0.1:1"
            username = {expression}
          }}
        }}
    "#}
}

pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// A path in this repository.
pub fn repository(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
fn read_text(path: &Path) -> String {
    match fs::read(path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) => panic!("cannot read {}: {error}", path.display()),
    }
}
