//! What every other part shares: errors, values, masking and child processes.

pub mod diagnostic;
pub mod digest;
pub mod paths;
pub mod types;
pub mod value;
