//! `stackctl graph`.
