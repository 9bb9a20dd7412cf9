//! Planning a layer on values that are not known yet.
