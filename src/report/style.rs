//! Colours, which are those of cargo and of the engines.

use std::fmt::Display;

use annotate_snippets::renderer::AnsiColor;
pub use annotate_snippets::renderer::Style;

use crate::event::Status;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const CYAN: Style = AnsiColor::Cyan.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const RED: Style = AnsiColor::Red.on_default().bold();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn of_status(status: Status) -> Style {
    match status {
        Status::Unchanged => BOLD,
        Status::Applied | Status::Destroyed | Status::Initialized | Status::Valid => GREEN,
        Status::Planned | Status::Previewed => CYAN,
        Status::Deferred | Status::Drifted | Status::Held | Status::Skipped => YELLOW,
        Status::Failed | Status::Interrupted => RED,
    }
}
