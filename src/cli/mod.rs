//! The command line: flags, commands and exit codes.

mod adopt;
mod check;
mod config;
mod generate;
mod global;
mod graph;
mod list;
mod load;
mod split;
