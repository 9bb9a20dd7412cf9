//! Facts about a root, read from its source as the engines read it, with no engine.

mod backend;
mod footprint;
pub mod glob;
mod init;
mod interface;
mod item;
mod module;
mod named_files;
mod remote;
mod scope;
mod skim;
#[cfg(test)]
mod tests;
mod tree;
mod var_files;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backend::Backend;
pub use footprint::{Footprint, Source};
pub use interface::{MayBeNull, Output, Variable};
pub use item::{Item, Kind, address_of};
pub use module::{Module, is_configuration};
pub use named_files::FILE_FUNCTIONS;
pub use remote::{RemoteState, RemoteTarget};
pub use tree::{ModuleTree, Node};
pub use var_files::{VarFile, is_auto_var_file};

use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::paths::shown;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Flavor {
    Terraform,
    OpenTofu,
}

#[derive(Debug)]
pub struct Root {
    /// Canonical.
    pub dir: PathBuf,
    pub flavor: Flavor,
    pub variables: BTreeMap<String, Variable>,
    pub outputs: BTreeMap<String, Output>,
    pub backend: Option<Backend>,
    pub remote_states: Vec<RemoteState>,
    /// Warnings, for the root and its local modules. With any, the facts may be incomplete.
    pub unreadable: Vec<Diagnostic>,
    /// The root's own files.
    pub module: Arc<Module>,
    /// The root and its local modules.
    pub tree: ModuleTree,
    /// The var files that the engine loads unasked, weakest first.
    pub auto_files: Vec<Arc<VarFile>>,
}

impl Root {
    pub fn read(dir: &Path, flavor: Flavor) -> Result<Self> {
        Roots::default().read_afresh(&canonical(dir)?, flavor)
    }

    /// A root whose folder is missing.
    pub fn empty(dir: &Path, flavor: Flavor) -> Self {
        Self::new(Arc::new(Module::empty(dir)), flavor, &mut Roots::default())
    }

    fn new(module: Arc<Module>, flavor: Flavor, roots: &mut Roots) -> Self {
        let tree = ModuleTree::build(&module, flavor, roots, &HashMap::new());
        Self {
            dir: module.dir.clone(),
            flavor,
            variables: module
                .of(Kind::Variable)
                .map(|item| (item.name().to_owned(), Variable::new(item)))
                .collect(),
            outputs: module
                .of(Kind::Output)
                .map(|item| (item.name().to_owned(), Output::new(item, &module)))
                .collect(),
            backend: Backend::of(&module),
            remote_states: RemoteState::all(&tree),
            unreadable: tree.unreadable(),
            auto_files: module.auto_files.iter().map(|path| Arc::new(VarFile::read(path))).collect(),
            module,
            tree,
        }
    }

    /// Whether `variables`, `outputs` and `backend` are all there is, whatever the modules hold.
    pub fn is_complete(&self) -> bool {
        self.module.unreadable.is_empty()
    }

    pub fn has_imports(&self) -> bool {
        self.module.of(Kind::Import).next().is_some()
    }
}

/// Reads each root and module once, however many layers share it.
#[derive(Debug, Default)]
pub struct Roots {
    roots: HashMap<(PathBuf, Flavor), Arc<Root>>,
    modules: HashMap<(PathBuf, Flavor), Arc<Module>>,
}

impl Roots {
    pub fn read(&mut self, dir: &Path, flavor: Flavor) -> Result<Arc<Root>> {
        let key = (canonical(dir)?, flavor);
        if let Some(root) = self.roots.get(&key) {
            return Ok(Arc::clone(root));
        }
        let root = Arc::new(self.read_afresh(&key.0, flavor)?);
        self.roots.insert(key, Arc::clone(&root));
        Ok(root)
    }

    /// Parses these roots' own files on every core. An error is left for `read` to report.
    pub fn read_ahead<'a>(&mut self, dirs: impl Iterator<Item = (&'a Path, Flavor)>) {
        /// Fewer are not worth a thread.
        const LEAST_SHARE: usize = 16;
        /// As the main thread has, for which the limits on nesting were set.
        const STACK: usize = 8 << 20;
        let distinct: HashSet<_> = dirs.collect();
        let wanted: Vec<_> = distinct.into_iter().collect();
        let share = wanted
            .len()
            .div_ceil(std::thread::available_parallelism().map_or(1, usize::from))
            .max(LEAST_SHARE);
        let read = |&(dir, flavor): &(&Path, Flavor)| {
            let key = Some((canonical(dir).ok()?, flavor)).filter(|key| !self.modules.contains_key(key))?;
            let module = Module::read(&key.0, flavor).ok()?;
            Some((key, Arc::new(module)))
        };
        let modules: Vec<_> = std::thread::scope(|scope| {
            let start = |part: &'_ [(&'a Path, Flavor)]| {
                let (part, thread) = (part.to_vec(), std::thread::Builder::new().stack_size(STACK));
                thread.spawn_scoped(scope, move || part.iter().filter_map(read).collect::<Vec<_>>()).ok()
            };
            let threads: Vec<_> =
                wanted.chunks(share).filter(|_| wanted.len() > LEAST_SHARE).filter_map(start).collect();
            threads.into_iter().filter_map(|thread| thread.join().ok()).flatten().collect()
        });
        self.modules.extend(modules);
    }

    /// Offers a root that was read earlier.
    pub fn remember(&mut self, root: &Arc<Root>) {
        self.roots.entry((root.dir.clone(), root.flavor)).or_insert_with(|| Arc::clone(root));
    }

    fn read_afresh(&mut self, dir: &Path, flavor: Flavor) -> Result<Root> {
        let module = self.module(dir, flavor).context(|| format!("cannot read `{}`", shown(dir)))?;
        Ok(Root::new(module, flavor, self))
    }

    /// `dir` is canonical.
    fn module(&mut self, dir: &Path, flavor: Flavor) -> std::io::Result<Arc<Module>> {
        let key = (dir.to_owned(), flavor);
        if let Some(module) = self.modules.get(&key) {
            return Ok(Arc::clone(module));
        }
        let module = Arc::new(Module::read(dir, flavor)?);
        self.modules.insert(key, Arc::clone(&module));
        Ok(module)
    }
}

fn canonical(dir: &Path) -> Result<PathBuf> {
    dir.canonicalize().context(|| format!("cannot read `{}`", shown(dir)))
}
