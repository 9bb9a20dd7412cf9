//! Tests: ci.
