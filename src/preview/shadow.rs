//! A throwaway likeness of a root that can be planned on unknown values, which no engine accepts
//! as variables. It is never applied.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Pending;
use super::generated::{Generated, INPUTS_MODULE, INPUTS_SOURCE, RULE, Rule};
use super::mirror::{self, Mirror};
use super::modules::{Call, Manifest, REMOTE_STATE};
use super::rewrite::{Rewrite, state_local, variable_local};
use crate::base::diagnostic::{Context, Diagnostic, Result, Span};
use crate::base::digest::digest;
use crate::hcl::File;
use crate::inspect::Root;

pub struct Shadow {
    /// For `-chdir`, from the real root, which keeps `path.cwd`.
    pub dir: PathBuf,
    /// For `TF_DATA_DIR`. It needs no init.
    pub data_dir: PathBuf,
    /// The variables that it takes over, which are to be left out of the var file.
    pub supplied: BTreeSet<String>,
    declarations: Vec<(String, Span)>,
    rules: Vec<Rule>,
    /// Text that gives the shadow away, and what the real root would say instead.
    disguises: Vec<(String, String)>,
    mirror: Mirror,
}

impl Shadow {
    /// `data_dir` is the layer's, which need not exist. `scratch`, empty and owner-only, gets the values.
    pub fn build(root: &Root, data_dir: &Path, scratch: &Path, pending: &Pending) -> Result<Self> {
        let calls = Call::all(root, data_dir);
        if let Some(why) = &calls[0].unreadable {
            return Err(Diagnostic::error(why).into());
        }
        for call in &calls {
            if let Some(why) = &call.unreadable
                && let Some(read) =
                    pending.remote_states.keys().find(|read| read.starts_with(&call.remote_state("")))
            {
                return Err(
                    Diagnostic::error(format!("`{read}` cannot be given planned outputs: {why}")).into()
                );
            }
        }
        let unknown = pending.inputs.iter().filter(|(_, input)| !input.is_known());
        let declarations: Vec<_> = unknown
            .filter_map(|(name, _)| Some((name.clone(), root.variables.get(name)?.span.clone())))
            .collect();
        let build = || -> io::Result<Self> {
            let mirror = Mirror::new()?;
            let mut shadow = Self {
                dir: PathBuf::new(),
                data_dir: mirror.aside("data"),
                supplied: declarations.iter().map(|(name, _)| name.clone()).collect(),
                declarations,
                rules: Vec::new(),
                disguises: Vec::new(),
                mirror,
            };
            let mut manifest = Manifest::read(data_dir)?;
            for call in &calls {
                shadow.add(root, call, pending, scratch, &mut manifest)?;
            }
            shadow.link_data_dir(data_dir, &manifest)?;
            Ok(shadow)
        };
        build().context(|| "cannot write the copy of the root that a preview needs".to_owned())
    }

    /// Writes what differs in one module. A child is loaded from a copy of its own, so that two
    /// calls of one folder can be given different outputs.
    fn add(
        &mut self,
        root: &Root,
        call: &Call,
        pending: &Pending,
        scratch: &Path,
        manifest: &mut Manifest,
    ) -> io::Result<()> {
        let is_root = call.parent.is_none();
        let path = manifest.dir(&call.key).filter(|_| !is_root).map(str::to_owned);
        let reads = call.blocks().filter(|block| block.kind == "data" && block.label(0) == REMOTE_STATE);
        let rewrite = Rewrite {
            root: &root.dir,
            module_path: path.as_deref(),
            variables: self.supplied.iter().map(String::as_str).filter(|_| is_root).collect(),
            states: reads
                .map(|block| block.label(1))
                .filter(|name| pending.remote_states.contains_key(&call.remote_state(name)))
                .collect(),
        };
        let can_tell = || path.is_some() && call.files().any(|file| rewrite.is_needed(file));
        if call.unreadable.is_some() || !(is_root || can_tell()) {
            return Ok(());
        }
        let mut generated = Generated::new(call, &rewrite);
        for name in &rewrite.variables {
            generated.input(name, &root.variables[*name], &pending.inputs[*name]);
        }
        for name in &rewrite.states {
            generated.remote_state(name, &pending.remote_states[&call.remote_state(name)]);
        }
        let id = digest(&call.key);
        let (own, known_file) = (&self.mirror.aside(&id), scratch.join(id));
        let (mut files, known) = generated.files(&known_file);
        fs::write(known_file, known)?;
        let rewritten = |file: &File| -> Option<(OsString, String)> {
            Some((file.path().file_name()?.to_owned(), rewrite.file(file)?))
        };
        files.extend(call.files().filter_map(rewritten));

        if let Some(path) = &path {
            mirror::overlay(&root.dir.join(path), own, &files)?;
            manifest.relocate(&call.key, own);
            self.disguises.push((own.to_string_lossy().into_owned(), path.clone()));
        } else {
            self.dir = self.mirror.reflect(&root.dir, &files)?;
            fs::create_dir(own)?;
            fs::write(own.join("main.tf"), &generated.inputs_module)?;
            fs::write(own.join("override.tf"), &generated.inputs_override)?;
            manifest.add(INPUTS_MODULE, INPUTS_SOURCE, own);
            self.rules = generated.rules;
        }
        Ok(())
    }

    /// Providers and the backend's settings are the layer's own. Only the list of modules differs.
    fn link_data_dir(&self, real: &Path, manifest: &Manifest) -> io::Result<()> {
        manifest.write(&self.data_dir)?;
        if real.exists() {
            mirror::link_entries(real, &self.data_dir, &["modules".into()].into())?;
        }
        Ok(())
    }

    /// An engine's text, with the real root's names and paths in place of the shadow's.
    pub fn restore(&self, text: &str) -> String {
        let always = [
            (format!("local.{}", variable_local("")), "var.".to_owned()),
            (format!("local.{}", state_local("")), format!("data.{REMOTE_STATE}.")),
            (format!("module.{INPUTS_MODULE}."), "var.".to_owned()),
            (self.mirror.top().to_string_lossy().into_owned(), String::new()),
        ];
        always
            .iter()
            .chain(&self.disguises)
            .fold(text.to_owned(), |text, (shadow, real)| text.replace(shadow, real))
    }

    /// If the engine's `error` is that the known part of an input does not suit its variable, the
    /// same in the root's own terms. No apply upstream will cure that.
    pub fn input_error(&self, error: &Diagnostic) -> Option<Diagnostic> {
        let (place, detail) = (error.notes.first()?, error.notes.last()?);
        let invalid =
            |name: &str| Diagnostic::error(format!("invalid value for `var.{name}`")).code("invalid-input");
        if let Some((_, rest)) = place.split_once(&format!("condition = local.{RULE}")) {
            let rule = self.rules.get(rest.lines().next()?.parse::<usize>().ok()?)?;
            return Some(
                invalid(&rule.variable).at(&rule.condition, "this does not hold").note(self.restore(detail)),
            );
        }
        let (_, rest) = detail.split_once(&format!("module.{INPUTS_MODULE}.var."))?;
        let (name, span) = self.declarations.iter().find(|(name, _)| rest.split(' ').next() == Some(name))?;
        let (_, why) = rest.split_once(": ")?;
        Some(invalid(name).at(span, "declared here").note(why))
    }
}
