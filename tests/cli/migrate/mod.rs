//! Tests: migrate.
