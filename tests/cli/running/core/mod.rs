//! What depends most on the engine's version.

mod lifecycle;
mod values;
