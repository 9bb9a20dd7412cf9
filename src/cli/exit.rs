//! Exit codes.

use crate::event::{LayerResult, Status};

pub const DONE: u8 = 0;
pub const ERROR: u8 = 1;
pub const CHANGES: u8 = 2;
pub const HELD: u8 = 3;

/// With `reports_changes`, a layer that is not `unchanged` gives [`CHANGES`].
pub fn code_of(layers: &[LayerResult], reports_changes: bool) -> u8 {
    let any = |wanted: fn(Status) -> bool| layers.iter().any(|layer| wanted(layer.status));
    if any(|status| status == Status::Failed) {
        ERROR
    } else if any(|status| status == Status::Held) {
        HELD
    } else if any(|status| !status.is_success()) {
        ERROR
    } else if reports_changes && any(|status| status != Status::Unchanged) {
        CHANGES
    } else {
        DONE
    }
}
