//! Facts about a root, read from its source.
