//! Lists the units of an estate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use globset::GlobSet;
use serde::Deserialize;
use walkdir::WalkDir;

use super::program::{exported, quoting};
use super::sources::parse;
use super::stand_in::Script;
use super::{Terragrunt, Unit};
use crate::base::diagnostic::{Diagnostic, Error, ErrorCode, Result, SourceFile, Span};
use crate::base::paths::{relative, resolved, shown};
use crate::base::words::shortened;
use crate::hcl::{Expr, File};
use crate::inspect::{Flavor, is_configuration};

const UNIT_FILES: [&str; 2] = ["terragrunt.hcl", "terragrunt.hcl.json"];
pub(super) const STACK_FILE: &str = "terragrunt.stack.hcl";
const VALUES_FILE: &str = "terragrunt.values.hcl";
const GENERATED: &str = ".terragrunt-stack";

/// One entry of `terragrunt find --json`. Its paths are relative to the estate.
#[derive(Deserialize)]
struct Found {
    #[serde(rename = "type")]
    kind: String,
    path: PathBuf,
    #[serde(default)]
    dependencies: Vec<PathBuf>,
    #[serde(default)]
    include: BTreeMap<String, PathBuf>,
    #[serde(default)]
    reading: Vec<PathBuf>,
    exclude: Option<Exclusion>,
}

#[derive(Deserialize)]
struct Exclusion {
    #[serde(rename = "if")]
    applies: bool,
    actions: Option<Vec<String>>,
    exclude_dependencies: Option<bool>,
}

impl Found {
    fn is_excluded_from(&self, commands: &[&str]) -> bool {
        let actions = self
            .exclude
            .iter()
            .filter(|it| it.applies)
            .flat_map(|it| it.actions.iter().flatten());
        actions
            .into_iter()
            .any(|action| action.starts_with("all") || commands.contains(&action.as_str()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Estate {
    pub units: Vec<Arc<Unit>>,
    /// The folders that have a `terragrunt.hcl` and are no units, each with the reason.
    pub passed_over: Vec<(PathBuf, &'static str)>,
}

/// Whether Terragrunt has anything to run in or under `dir`.
pub fn has_units(dir: &Path) -> bool {
    let is_searched = |name: &str| !name.starts_with('.') && name != "node_modules";
    WalkDir::new(dir)
        .into_iter()
        .filter_entry(|entry| {
            entry.depth() == 0 || is_searched(&entry.file_name().to_string_lossy())
        })
        .flatten()
        .any(|entry| {
            UNIT_FILES
                .iter()
                .chain([&STACK_FILE])
                .any(|name| entry.file_name() == *name)
        })
}

impl Estate {
    /// `dir` is canonical. `exclude` matches a folder's path from there, or that of a folder above it.
    pub fn find(terragrunt: &Terragrunt, dir: &Path, exclude: &GlobSet) -> Result<Self> {
        if exported("TG_CONFIG")
            .or(exported("TERRAGRUNT_CONFIG"))
            .is_some()
        {
            return Err(Diagnostic::error(
                "TG_CONFIG is set, but stackctl reads units only from `terragrunt.hcl`",
            )
            .code(ErrorCode::Terragrunt)
            .help("unset it")
            .into());
        }
        let is_excluded = |found: &Found| found.path.ancestors().any(|path| exclude.is_match(path));
        let mut all = list(terragrunt, dir, &is_excluded)?;
        let stacks = all.iter().filter(|found| found.kind == "stack");
        let stack_files: Vec<_> = stacks
            .clone()
            .filter_map(|found| parse(&dir.join(&found.path).join(STACK_FILE)))
            .collect();
        let templates = Templates::named_in(&stack_files);
        let live: Vec<_> = stacks
            .filter(|found| !is_excluded(found) && !found.path.starts_with(".."))
            .map(|found| dir.join(&found.path))
            .filter(|stack| !is_generated(stack) && !templates.holds(stack, STACK_FILE))
            .collect();
        for stack in &live {
            // Any answer about outputs would be written into the units' values.
            if let (None, said) =
                terragrunt.query(stack, &["stack", "generate"], Script::default())?
            {
                return Err(quoting(
                    format!("Terragrunt cannot generate the stack in `{}`", shown(stack)),
                    &said,
                )
                .help("if it is only a template, add it to `exclude` under `[terragrunt]`")
                .into());
            }
        }
        if !live.is_empty() {
            all = list(terragrunt, dir, &is_excluded)?;
        }
        // Terragrunt lists a dependency that does not exist too.
        let exists = |found: &Found| {
            UNIT_FILES
                .iter()
                .any(|name| dir.join(&found.path).join(name).exists())
        };
        all.retain(|found| found.kind == "unit" && exists(found));
        all.sort_by(|a, b| a.path.cmp(&b.path));

        let absolute = |path: &PathBuf| resolved(&dir.join(path));
        let included: BTreeSet<_> = all
            .iter()
            .flat_map(|found| found.include.values())
            .map(absolute)
            .collect();
        let mut passed_over = Vec::new();
        let mut units = BTreeMap::new();
        let mut excluded_upstreams = Vec::new();
        for found in &all {
            let mut unit = new_unit(terragrunt, dir, found);
            unit.is_read_only = is_excluded(found)
                || found.path.starts_with("..")
                || found.is_excluded_from(&["plan", "apply"]);
            if included.contains(&unit.file) {
                passed_over.push((unit.dir, "other units include it"));
            } else if templates.holds(&unit.dir, UNIT_FILES[0]) {
                passed_over.push((unit.dir, "it is a template for stacks"));
            } else if has_no_root(&unit) {
                passed_over.push((unit.dir, "it has no source and no `.tf` files"));
            } else {
                if unit.is_read_only
                    && found
                        .exclude
                        .as_ref()
                        .is_some_and(|it| it.applies && it.exclude_dependencies == Some(true))
                {
                    excluded_upstreams.push(unit.dir.clone());
                }
                units.insert(unit.dir.clone(), unit);
            }
        }
        for folder in with_upstreams(&units, excluded_upstreams) {
            units
                .entry(folder)
                .and_modify(|unit| unit.is_read_only = true);
        }
        let run = units.values().filter(|unit| !unit.is_read_only);
        let needed = with_upstreams(&units, run.map(|unit| unit.dir.clone()).collect());
        units.retain(|folder, _| needed.contains(folder));
        resolve_dependencies(&mut units)?;
        Ok(Self {
            units: linked(units),
            passed_over,
        })
    }
}

fn linked(units: BTreeMap<PathBuf, Unit>) -> Vec<Arc<Unit>> {
    let units: BTreeMap<_, _> = units
        .into_iter()
        .map(|(dir, unit)| (dir, Arc::new(unit)))
        .collect();
    for unit in units.values() {
        let upstreams = unit.dependencies.iter().map(|dir| &units[dir]);
        unit.upstreams
            .get_or_init(|| upstreams.map(Arc::downgrade).collect());
    }
    units.into_values().collect()
}

/// Makes each unit's dependencies a sorted list of other units. Terragrunt lists them in any order.
fn resolve_dependencies(units: &mut BTreeMap<PathBuf, Unit>) -> Result<()> {
    let folders: BTreeSet<_> = units.keys().cloned().collect();
    let mut errors = Vec::new();
    for unit in units.values_mut() {
        let mut upstreams = BTreeSet::new();
        for upstream in &unit.dependencies {
            if folders.contains(upstream) {
                upstreams.insert(upstream.clone());
            } else if upstream.join(STACK_FILE).is_file() {
                let below = folders.range(upstream.clone()..);
                upstreams.extend(
                    below
                        .take_while(|folder| folder.starts_with(upstream))
                        .cloned(),
                );
            } else if !unit.is_read_only
                && !UNIT_FILES.iter().any(|name| upstream.join(name).exists())
            {
                errors.push(
                    Diagnostic::error(format!("`{}` depends on `{}`, which has no `terragrunt.hcl`", unit.name, shown(upstream)))
                        .code(ErrorCode::UnknownLayer)
                        .at(&unit.span, "")
                        .help("correct the path, or leave the unit out with `exclude` under `[terragrunt]`"),
                );
            }
        }
        unit.dependencies = Vec::from_iter(upstreams);
    }
    Error::unless_empty(errors)
}

fn list(
    terragrunt: &Terragrunt,
    dir: &Path,
    is_excluded: &dyn Fn(&Found) -> bool,
) -> Result<Vec<Found>> {
    let details = [
        "--dependencies",
        "--include",
        "--reading",
        "--exclude",
        "--external",
    ];
    let (all, said) = run_find(terragrunt, dir, &details)?;
    if !said.contains("Cycle detected") {
        return Ok(all);
    }
    // Terragrunt only warns, and leaves out the units that are in the cycle or after it.
    let listed: BTreeSet<_> = all.iter().map(|found| &found.path).collect();
    let (mut dropped, _) = run_find(terragrunt, dir, &[])?;
    dropped.retain(|found| !listed.contains(&found.path) && !is_excluded(found));
    if dropped.is_empty() {
        return Ok(all);
    }
    let names = dropped.iter().map(|found| found.path.display().to_string());
    Err(Diagnostic::error("Terragrunt finds a cycle of dependencies, and cannot order these units")
        .code(ErrorCode::Cycle)
        .note(shortened(names.collect()).join("
"))
        .help("remove one of their dependencies, or leave them out with `exclude` under `[terragrunt]`")
        .into())
}

/// Returns Terragrunt's warnings too.
fn run_find(terragrunt: &Terragrunt, dir: &Path, flags: &[&str]) -> Result<(Vec<Found>, String)> {
    // A file that a unit reads may have dependencies of its own.
    let script = Script {
        other_outputs: Some("{}".to_owned()),
        ..Script::default()
    };
    let (printed, said) = terragrunt.query(dir, &[&["find", "--json"], flags].concat(), script)?;
    let printed = String::from_utf8_lossy(printed.as_deref().unwrap_or_default());
    // `run_cmd` may have printed something first.
    let mut starts = printed
        .match_indices('[')
        .map(|(index, _)| &printed[index..]);
    match starts.find_map(|rest| serde_json::from_str(rest).ok()) {
        Some(all) => Ok((all, said)),
        None => Err(quoting(
            format!("Terragrunt cannot list the units in `{}`", shown(dir)),
            &said,
        )
        .help("stackctl needs Terragrunt 1.0 or later; `terragrunt --version` shows yours")
        .into()),
    }
}

fn new_unit(terragrunt: &Terragrunt, estate: &Path, found: &Found) -> Unit {
    let absolute = |path: &PathBuf| resolved(&estate.join(path));
    let dir = absolute(&found.path);
    let files = UNIT_FILES.map(|name| dir.join(name));
    let file = files.iter().find(|file| file.exists()).unwrap_or(&files[0]);
    let text = std::fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&text)
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned();
    // A generated unit is as much its stack file's as its own.
    let origins = dir
        .ancestors()
        .skip(1)
        .map(|folder| folder.join(STACK_FILE))
        .chain([dir.join(VALUES_FILE)]);
    let origins =
        origins.filter(|file| file.exists() && dir.join(VALUES_FILE).exists() | is_generated(&dir));
    let name = match relative(&dir, estate).to_string_lossy().into_owned() {
        name if name == "." => dir
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        name => name,
    };
    Unit {
        name,
        span: Span {
            range: 0..text.len(),
            file: Arc::new(SourceFile {
                path: file.clone(),
                text,
            }),
        },
        file: file.clone(),
        dependencies: (found.dependencies.iter().map(absolute))
            .map(|path| {
                path.parent()
                    .filter(|_| path.is_file())
                    .unwrap_or(&path)
                    .to_owned()
            })
            .collect(),
        upstreams: OnceLock::new(),
        includes: found
            .include
            .iter()
            .map(|(label, path)| (label.clone(), absolute(path)))
            .collect(),
        reading: found.reading.iter().map(absolute).chain(origins).collect(),
        is_read_only: false,
        is_never_destroyed: found.is_excluded_from(&["destroy"]),
        terragrunt: terragrunt.clone(),
        config: OnceLock::new(),
        dir,
    }
}

fn with_upstreams(units: &BTreeMap<PathBuf, Unit>, mut pending: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let mut reached = BTreeSet::new();
    while let Some(folder) = pending.pop() {
        if let Some(unit) = units.get(&folder)
            && reached.insert(folder)
        {
            pending.extend(unit.dependencies.iter().cloned());
        }
    }
    reached
}

fn is_generated(dir: &Path) -> bool {
    dir.iter().any(|part| part == GENERATED)
}

/// Whether the folder holds only shared settings, as a root `terragrunt.hcl` that nothing includes yet does.
fn has_no_root(unit: &Unit) -> bool {
    let gives_root = |file: &File| {
        file.body
            .blocks_of("terraform")
            .any(|block| block.body.value("source").is_some())
            || file.body.blocks_of("include").next().is_some()
    };
    let has_code = WalkDir::new(&unit.dir)
        .max_depth(1)
        .into_iter()
        .flatten()
        .any(|entry| is_configuration(&entry.file_name().to_string_lossy(), Flavor::OpenTofu));
    // One that only generates its code is told from shared settings by having no units below it.
    let may_generate = |file: &File| {
        let mut below = unit
            .dir
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        file.body.blocks_of("generate").next().is_some()
            && !below.any(|path| path.is_dir() && !path.ends_with(super::CACHE) && has_units(&path))
    };
    !has_code && parse(&unit.file).is_some_and(|file| !gives_root(&file) && !may_generate(&file))
}

/// The folders that stack files copy their units and stacks from, as far as their paths are written out.
struct Templates(Vec<PathBuf>);

impl Templates {
    fn named_in(stacks: &[File]) -> Self {
        let folder = |file: &File, source: &Expr| {
            let whole = source
                .as_str()
                .map(|path| resolved(&file.path().with_file_name(path)));
            let ending = || {
                Some(
                    source
                        .children()
                        .last()?
                        .as_str()?
                        .trim_start_matches(['.', '/'])
                        .into(),
                )
            };
            whole
                .or_else(ending)
                .filter(|path: &PathBuf| !path.as_os_str().is_empty())
        };
        let folders = stacks.iter().flat_map(|file| {
            let sources = file
                .body
                .blocks
                .iter()
                .filter(|block| block.kind != "locals")
                .filter_map(|block| block.body.value("source"));
            sources.filter_map(move |source| folder(file, source))
        });
        Self(folders.collect())
    }

    /// Whether `dir`, which has the file `name`, is copied from, or needs `values` that only a stack gives.
    fn holds(&self, dir: &Path, name: &str) -> bool {
        let needs_values = |file: File| {
            let references = file.body.references();
            let count = |references: &[crate::hcl::Reference]| {
                references.iter().filter(|it| it.root == "values").count()
            };
            let tried = file
                .body
                .calls()
                .into_iter()
                .filter(|call| call.function() == "try");
            let optional: usize = tried
                .flat_map(|call| &call.arguments)
                .map(|it| count(&it.references()))
                .sum();
            count(&references) > optional
        };
        !is_generated(dir)
            && !dir.join(VALUES_FILE).exists()
            && (self.0.iter().any(|folder| dir.ends_with(folder))
                || parse(&dir.join(name)).is_some_and(needs_values))
    }
}
