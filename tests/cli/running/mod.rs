//! Tests: running.
