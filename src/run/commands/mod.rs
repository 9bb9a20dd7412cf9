//! What each command does in a layer's turn.

mod apply;
mod drift;
mod exec;
mod init;
mod parts;
mod plan;
mod preview;
mod reviewed;
mod shown;
mod verify;

pub use apply::Approval;
pub use init::InitRequest;
