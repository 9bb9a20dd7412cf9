//! The flags of `plan` and `apply` that decide what is deleted, and when.

use crate::base::diagnostic::{Diagnostic, ErrorCode, Result};
use crate::saved_plan::DeletionOptions;

#[derive(clap::Args, Debug)]
pub struct DeletionFlags {
    /// Delete a layer's old resources before its upstream's, also those that it replaces or may yet keep
    #[arg(long)]
    delete_first: bool,

    /// Allow a layer to delete an object with the same type and id as one that another imports
    #[arg(long)]
    allow_delete_imported: bool,
}

impl DeletionFlags {
    pub fn options(&self) -> DeletionOptions {
        DeletionOptions {
            delete_first: self.delete_first,
            allow_delete_imported: self.allow_delete_imported,
        }
    }

    /// For `apply --auto-approve`, which nobody reviews.
    pub fn check_without_review(&self) -> Result<()> {
        if !self.delete_first {
            return Ok(());
        }
        Err(Diagnostic::error("`--delete-first` needs a reviewed plan")
            .code(ErrorCode::InvalidFlag)
            .note("it deletes resources whose replacement or deletion may prove needless")
            .help("leave out `--auto-approve`; or run `stackctl plan --delete-first --out FILE`, then `stackctl apply --plan FILE`")
            .into())
    }

    /// The options for applying a plan that was saved with `saved`.
    pub fn with_saved(&self, saved: DeletionOptions) -> Result<DeletionOptions> {
        if self.delete_first && !saved.delete_first {
            return Err(
                Diagnostic::error("the plan was saved without `--delete-first`")
                    .code(ErrorCode::StalePlan)
                    .help("plan again with `--delete-first`, and review that")
                    .into(),
            );
        }
        Ok(DeletionOptions {
            allow_delete_imported: self.allow_delete_imported || saved.allow_delete_imported,
            ..saved
        })
    }
}
