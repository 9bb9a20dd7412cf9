//! Pipelines and Makefiles for a stack.
