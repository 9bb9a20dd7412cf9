//! Waiting until a layer is really ready.
