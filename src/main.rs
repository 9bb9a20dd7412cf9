//! Plans and applies layered Terraform and OpenTofu roots.

mod base;
mod check;
mod cli;
mod engine;
mod event;
mod gate;
mod generate;
mod hcl;
mod inspect;
mod manifest;
mod migrate;
mod preview;
mod report;
mod review;
mod run;
mod stack;
mod store;

fn main() -> std::process::ExitCode {
    cli::main().into()
}
