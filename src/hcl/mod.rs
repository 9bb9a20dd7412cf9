//! Parsing HCL, and editing it by splicing bytes.
