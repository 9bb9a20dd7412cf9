//! `stackctl config`.
