//! Where a root says that its state is kept.

use std::collections::BTreeMap;

use super::item::Kind;
use super::module::Module;
use super::var_files::VarFile;
use crate::base::diagnostic::Span;
use crate::base::value::Data;
use crate::hcl::Body;

#[derive(Clone, Debug)]
pub struct Backend {
    /// `cloud` for a `cloud` block.
    pub kind: String,
    pub span: Span,
    /// Unknown where not literal. A nested block, such as `workspaces`, is a map.
    pub settings: BTreeMap<String, Data>,
}

impl Backend {
    /// The block's settings under those of `files`, as `init` merges them.
    pub fn merged<'a>(&self, files: impl IntoIterator<Item = &'a VarFile>) -> BTreeMap<String, Data> {
        let mut merged = self.settings.clone();
        merged.extend(files.into_iter().flat_map(|file| file.values.clone()));
        merged
    }

    /// The last, since an override replaces the whole block.
    pub(super) fn of(module: &Module) -> Option<Self> {
        let blocks = module.of(Kind::Terraform).flat_map(|item| item.blocks());
        let (file, block) =
            blocks.filter(|(_, block)| matches!(block.kind.as_str(), "backend" | "cloud")).last()?;
        Some(Self {
            kind: block.labels.first().unwrap_or(&block.kind).clone(),
            span: file.span(&block.header),
            settings: settings(&block.body),
        })
    }
}

pub(super) fn settings(body: &Body) -> BTreeMap<String, Data> {
    let attributes =
        body.attributes.iter().map(|attribute| (attribute.name.clone(), attribute.value.literal()));
    attributes
        .chain(body.blocks.iter().map(|block| (block.kind.clone(), Data::Map(settings(&block.body)))))
        .collect()
}
