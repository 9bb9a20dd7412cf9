//! Running a command over the layers of a stack.

mod ask;
mod commands;
mod context;
mod dispatch;
mod early;
mod gates;
mod layer;
mod location;
mod nulls;
mod order;
mod orphans;
mod preflight;
mod secrets;
mod turn;
mod values;

pub use commands::{Approval, InitRequest};
pub use context::{Run, RunOptions};
pub use order::{Order, default_jobs};
pub use preflight::Purpose;
