//! `stackctl split`.
