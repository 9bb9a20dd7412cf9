//! Showing and storing the events of a run.
