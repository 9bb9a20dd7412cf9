//! Reading `stack.toml`.
