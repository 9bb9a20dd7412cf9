//! `stackctl list`.
