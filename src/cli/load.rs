//! From flags to a stack and a selection.
