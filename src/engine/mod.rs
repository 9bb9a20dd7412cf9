//! Running Terraform and OpenTofu, and reading what they write.

pub mod plan;
