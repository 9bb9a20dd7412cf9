//! A root's module calls as init left them, and the engine's list of where each one is.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use serde_json::{Value as Json, json};

use crate::hcl::{Block, File};
use crate::inspect::{Item, Kind, Module, Node, RemoteState, Root};

pub const REMOTE_STATE: &str = "terraform_remote_state";
const MANIFEST: &str = "modules/modules.json";

/// The root, or one call of a module.
pub struct Call {
    /// Empty for the root, or `module.a.module.b`.
    pub address: String,
    /// The `b` of that.
    pub name: String,
    /// Its key in the [`Manifest`]: `a.b`.
    pub key: String,
    pub parent: Option<usize>,
    pub children: HashMap<String, usize>,
    /// Why some or all of its source is missing.
    pub unreadable: Option<String>,
    module: Option<Arc<Module>>,
}

impl Call {
    /// The root comes first.
    pub fn all(root: &Root, data_dir: &Path) -> Vec<Self> {
        root.installed_tree(data_dir).nodes.into_iter().map(Self::new).collect()
    }

    fn new(node: Node) -> Self {
        let names: Vec<_> = node.prefix.split('.').skip(1).step_by(2).collect();
        let calls = node.module.iter().flat_map(|module| module.of(Kind::Module));
        let unfollowed = calls.map(Item::name).find(|name| !node.children.contains_key(*name));
        let unfollowed =
            unfollowed.map(|name| format!("there are too many module calls to follow `module.{name}`"));
        Self {
            address: node.prefix.trim_end_matches('.').to_owned(),
            name: names.last().copied().unwrap_or_default().to_owned(),
            key: names.join("."),
            parent: node.caller.map(|(parent, _)| parent),
            children: node.children,
            unreadable: match &node.module {
                Some(module) => {
                    module.unreadable.first().map(|warning| warning.message.clone()).or(unfollowed)
                }
                None => Some("its source cannot be read".to_owned()),
            },
            module: node.module,
        }
    }

    /// Override files come last.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.module.iter().flat_map(|module| &module.files).map(Arc::as_ref)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.files().flat_map(|file| &file.body.blocks)
    }

    /// The full address of one of its reads of a state.
    pub fn remote_state(&self, name: &str) -> String {
        let dot = if self.address.is_empty() { "" } else { "." };
        format!("{}{dot}data.{REMOTE_STATE}.{name}", self.address)
    }
}

/// The address of a read of a state in a downloaded module. Reads are matched to layers before
/// init, so such a read never is.
pub fn downloaded_read(root: &Root, data_dir: &Path) -> Option<String> {
    let tree = root.installed_tree(data_dir);
    let local: HashSet<_> = root.remote_states.iter().map(|read| &read.address).collect();
    RemoteState::all(&tree).into_iter().map(|read| read.address).find(|address| !local.contains(address))
}

/// The engine's `modules.json`, by key. It loads each module from the folder named there.
pub struct Manifest(HashMap<String, Json>);

impl Manifest {
    /// A root that calls no modules has none.
    pub fn read(data_dir: &Path) -> io::Result<Self> {
        let manifest: Json = match fs::read(data_dir.join(MANIFEST)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Json::Null,
            bytes => serde_json::from_slice(&bytes?)?,
        };
        let records = manifest["Modules"].as_array().into_iter().flatten();
        Ok(Self(
            records.filter_map(|record| Some((record["Key"].as_str()?.to_owned(), record.clone()))).collect(),
        ))
    }

    /// The call's `path.module`.
    pub fn dir(&self, key: &str) -> Option<&str> {
        self.0.get(key)?["Dir"].as_str()
    }

    pub fn add(&mut self, key: &str, source: &str, dir: &Path) {
        self.0.insert(key.to_owned(), json!({ "Key": key, "Source": source }));
        self.relocate(key, dir);
    }

    pub fn relocate(&mut self, key: &str, dir: &Path) {
        if let Some(record) = self.0.get_mut(key) {
            record["Dir"] = dir.to_string_lossy().into();
        }
    }

    pub fn write(&self, data_dir: &Path) -> io::Result<()> {
        fs::create_dir_all(data_dir.join("modules"))?;
        fs::write(data_dir.join(MANIFEST), json!({ "Modules": Vec::from_iter(self.0.values()) }).to_string())
    }
}
