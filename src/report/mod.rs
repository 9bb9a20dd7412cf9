//! Everything that the user sees of a run: the display, logs, events and report files.

mod ci;
mod diagnostic;
mod place;
mod stream;
mod text;

pub use diagnostic::{diagnostic_json, print_diagnostics};
pub use stream::{note, print, print_raw};
pub use text::{clean, count};
