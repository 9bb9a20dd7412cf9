//! `stackctl check`.
