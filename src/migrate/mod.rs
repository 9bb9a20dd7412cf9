//! Making a stack out of existing roots.
