//! `stackctl adopt`.
