//! `stackctl generate`.
