//! The layers of one environment: merged, instanced, wired and ordered.
