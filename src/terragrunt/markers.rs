//! The upstream outputs that Terragrunt is told. Its language has no unknowns, so each one is
//! replaced by a marker, which is turned back into an unknown in the inputs that come out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value as Json, json};

use super::trace::Shape;
use super::{OutputUse, Target, UnitConfig};
use crate::base::diagnostic::{Diagnostic, Error, ErrorCode, Result};
use crate::base::types::Type;
use crate::base::value::{Data, Outputs};

/// Enough for the usual `slice` and `element`.
const LIST_LENGTH: usize = 3;
const LONGEST_LIST: usize = 64;

static MARKER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"stackctl0unknown(\d+)x").expect("the pattern is valid"));

/// Each upstream's outputs, by its folder. `None` if not even their names are known.
pub type UpstreamValues = BTreeMap<PathBuf, Option<Outputs>>;

#[derive(Default)]
pub struct Answers {
    /// What `output -json` prints for each upstream.
    pub(super) printed: BTreeMap<PathBuf, String>,
    /// What each marker stands for, by its number.
    unknowns: Vec<Data>,
    /// The inputs that may rest on an unknown without showing its marker.
    obscured: BTreeSet<String>,
    obscures_all: bool,
    /// An output that is not known, and that the engine or a command would be given.
    blocker: Option<OutputUse>,
    /// Whether Terragrunt computes with a marker, and so may fail where a real value would not.
    pub may_fail: bool,
}

/// The rest of a use's path, from some part of an upstream's outputs on.
type Reader<'a> = (&'a [String], &'a OutputUse);

/// The parts of one upstream's outputs that were replaced.
#[derive(Default)]
struct Replaced {
    all: Vec<Vec<String>>,
    /// Those that were replaced by something other than one marker.
    shaped: Vec<Vec<String>>,
}

impl Answers {
    /// `others` are the upstreams that Terragrunt evaluates whole on the way, and that have uses of their own.
    /// Fails if a marker would reach a setting that decides more than what the engine is given.
    pub fn new(
        own: &UnitConfig,
        others: &[&UnitConfig],
        upstreams: &UpstreamValues,
    ) -> Result<Self> {
        let mut answers = Self::default();
        for (dir, outputs) in upstreams {
            let own_uses: Vec<_> = own.uses_of(dir).collect();
            let other_uses: Vec<_> = others
                .iter()
                .flat_map(|config| config.uses_of(dir))
                .collect();
            let readers = own_uses.iter().chain(&other_uses);
            let readers: Vec<_> = readers.map(|found| (&found.path[..], *found)).collect();
            let mut replaced = Replaced::default();
            let printed = answers.print(outputs.as_ref(), &readers, &mut replaced);
            answers.printed.insert(dir.clone(), printed);
            for (index, (_, found)) in readers
                .iter()
                .enumerate()
                .filter(|(_, it)| replaced.touch(it.1))
            {
                if found.needs_real_value() {
                    return Err(not_known(found).into());
                }
                let is_exact = found.is_direct
                    && !replaced
                        .shaped
                        .iter()
                        .any(|path| path.starts_with(&found.path));
                answers.may_fail |= !is_exact;
                if index < own_uses.len() {
                    answers.note(found, is_exact);
                }
            }
            if let Some(outputs) = outputs {
                own.refuse_merged_mocks(dir, outputs)?;
            }
        }
        Ok(answers)
    }

    /// What `output -json` prints for an upstream that has a value for each of `uses`, and nothing else.
    pub(super) fn made_up<'a>(uses: impl IntoIterator<Item = &'a OutputUse>) -> String {
        let readers = uses.into_iter().map(|found| (&found.path[..], found));
        let printed =
            Self::default().print(None, &Vec::from_iter(readers), &mut Replaced::default());
        // More functions accept a plain word than a marker.
        MARKER.replace_all(&printed, "unknown").into_owned()
    }

    fn note(&mut self, found: &OutputUse, is_exact: bool) {
        match &found.target {
            Target::Input(name) if !is_exact => {
                self.obscured.insert(name.clone());
            }
            Target::SomeInputs if !is_exact => {
                self.obscures_all = true;
                self.blocker = Some(found.clone());
            }
            Target::FileOrHook => self.blocker = Some(found.clone()),
            _ => {}
        }
    }

    /// Fails if the unit can be located on these answers, but not planned.
    pub fn check_plannable(&self) -> Result<()> {
        self.blocker
            .as_ref()
            .map_or(Ok(()), |found| Err(not_known(found).into()))
    }

    /// Restates an `error` that a marker may have caused, as a reason to wait for the upstream.
    pub fn blame_unknowns(error: &Error) -> Diagnostic {
        let said = error
            .0
            .iter()
            .flat_map(|found| &found.notes)
            .flat_map(|note| note.lines());
        let last = said.last().unwrap_or_default();
        // The line starts with a file and a range in it.
        let words = last.split_once(": ").map_or(last, |(_, words)| words);
        Diagnostic::error(format!(
            "Terragrunt cannot evaluate it on an output that is not known yet: {}",
            MARKER
                .replace_all(words, "(known after apply)")
                .trim_end_matches('.')
        ))
        .code(ErrorCode::MissingOutput)
    }

    pub(super) fn obscures(&self, input: &str) -> bool {
        self.obscures_all || self.obscured.contains(input)
    }

    pub fn holds_marker(&self, text: &str) -> bool {
        !self.unknowns.is_empty() && MARKER.is_match(text)
    }

    /// The unknown that `text` stands for, if all of it is a marker.
    pub(super) fn unknown_for(&self, text: &str) -> Option<Data> {
        let found = MARKER
            .captures(text)
            .filter(|found| found[0].len() == text.len())?;
        self.unknowns.get(found[1].parse::<usize>().ok()?).cloned()
    }

    /// The value of a variable that the engine takes as plain text.
    pub(super) fn read_text(&self, text: &str) -> Data {
        match self.restore_unknowns(Data::String(text.to_owned())) {
            // The text of a list or an object starts differently once its unknown is no string.
            Data::Unknown(_) if text.starts_with(['[', '{']) => Data::unknown_string(String::new()),
            Data::Unknown(unknown) if unknown.ty != Type::String => {
                Data::unknown_of(Type::String, unknown.not_null)
            }
            data => data,
        }
    }

    pub(super) fn restore_unknowns(&self, data: Data) -> Data {
        match data {
            Data::String(text) if self.holds_marker(&text) => {
                self.unknown_for(&text).unwrap_or_else(|| {
                    let start = MARKER.find(&text).map_or(0, |marker| marker.start());
                    Data::unknown_string(text[..start].to_owned())
                })
            }
            Data::List(items) => Data::List(
                items
                    .into_iter()
                    .map(|item| self.restore_unknowns(item))
                    .collect(),
            ),
            Data::Map(entries) if entries.keys().any(|key| self.holds_marker(key)) => {
                Data::unknown()
            }
            Data::Map(entries) => {
                let entry = |(key, item)| (key, self.restore_unknowns(item));
                Data::Map(entries.into_iter().map(entry).collect())
            }
            data => data,
        }
    }

    /// A null output is left out, as the engines leave it out.
    fn print(
        &mut self,
        outputs: Option<&Outputs>,
        readers: &[Reader],
        replaced: &mut Replaced,
    ) -> String {
        let unknown = Data::unknown();
        let parts: BTreeMap<_, _> = match outputs {
            Some(outputs) => (outputs.iter())
                .filter(|(_, value)| value.data != Data::Null)
                .map(|(name, value)| (name, (&value.data, &value.ty)))
                .collect(),
            None => {
                replaced.all.push(Vec::new());
                replaced.shaped.push(Vec::new());
                let names = readers.iter().filter_map(|(path, _)| path.first());
                names.map(|name| (name, (&unknown, &Type::Any))).collect()
            }
        };
        let mut printed = serde_json::Map::new();
        for (name, (data, ty)) in parts {
            let filled = self.fill(
                data,
                ty,
                &below(readers, name),
                &mut vec![name.clone()],
                replaced,
            );
            let ty = type_json(&filled, if data.is_known() { ty } else { &Type::Any });
            printed.insert(
                name.clone(),
                json!({ "type": ty, "value": filled.to_json() }),
            );
        }
        match printed.is_empty() {
            // Terragrunt takes exactly `{}` as its cue to use mocks.
            true => "{ }".to_owned(),
            false => Json::Object(printed).to_string(),
        }
    }

    /// `data`, which is at `path`, with every unknown replaced.
    fn fill(
        &mut self,
        data: &Data,
        ty: &Type,
        readers: &[Reader],
        path: &mut Vec<String>,
        replaced: &mut Replaced,
    ) -> Data {
        if data.is_known() {
            return data.clone();
        }
        let stand_in;
        let data = match data {
            Data::Map(_) => data,
            // Until all of a set is known, neither its order nor its length is.
            Data::List(_) if !matches!(ty, Type::Set(_)) => data,
            _ => {
                replaced.all.push(path.clone());
                let unknown = match data {
                    Data::Unknown(_) => data.clone(),
                    _ => Data::unknown_of(ty.clone(), true),
                };
                let Some(shaped) = shaped(&unknown, readers) else {
                    self.unknowns.push(unknown);
                    return Data::String(format!("stackctl0unknown{}x", self.unknowns.len() - 1));
                };
                replaced.shaped.push(path.clone());
                stand_in = shaped;
                &stand_in
            }
        };
        let mut fill_part = |step: String, item: &Data, ty: Type| {
            let readers = below(readers, &step);
            path.push(step);
            let filled = self.fill(item, &ty, &readers, path, replaced);
            path.pop();
            filled
        };
        match data {
            Data::Map(entries) => {
                let entry = |(key, item): (&String, _)| {
                    (key.clone(), fill_part(key.clone(), item, ty.at_key(key)))
                };
                Data::Map(entries.iter().map(entry).collect())
            }
            Data::List(items) => {
                let item = |(index, item): (usize, _)| {
                    fill_part(index.to_string(), item, ty.at_index(index))
                };
                Data::List(items.iter().enumerate().map(item).collect())
            }
            scalar => scalar.clone(),
        }
    }
}

impl Replaced {
    fn touch(&self, found: &OutputUse) -> bool {
        self.all
            .iter()
            .any(|path| path.starts_with(&found.path) || found.path.starts_with(path))
    }
}

fn below<'a>(readers: &[Reader<'a>], step: &str) -> Vec<Reader<'a>> {
    let inner = |&(path, found): &Reader<'a>| {
        let (first, rest) = path.split_first()?;
        (first == step).then_some((rest, found))
    };
    readers.iter().filter_map(inner).collect()
}

/// A value that `readers` can use in place of `unknown`, if a plain marker will not do.
fn shaped(unknown: &Data, readers: &[Reader]) -> Option<Data> {
    let Data::Unknown(unknown) = unknown else {
        return None;
    };
    let part = |ty| Data::unknown_of(ty, false);
    let list = |length| {
        Data::List(
            (0..length)
                .map(|index| part(unknown.ty.at_index(index)))
                .collect(),
        )
    };
    let steps: Vec<_> = readers
        .iter()
        .filter_map(|(path, _)| path.first())
        .collect();
    if !steps.is_empty() {
        let index = |step: &&String| {
            step.parse::<usize>()
                .ok()
                .filter(|index| *index < LONGEST_LIST && index.to_string() == **step)
        };
        return Some(
            match steps.iter().map(index).collect::<Option<Vec<usize>>>() {
                Some(indexes) => list(
                    indexes
                        .into_iter()
                        .fold(LIST_LENGTH, |length, index| length.max(index + 1)),
                ),
                None => Data::Map(
                    steps
                        .iter()
                        .map(|key| ((*key).clone(), part(unknown.ty.at_key(key))))
                        .collect(),
                ),
            },
        );
    }
    let indirect = readers.iter().filter(|(_, found)| !found.is_direct);
    Some(
        match (indirect.map(|(_, found)| found.shape).max()?, &unknown.ty) {
            (Shape::Map, _) | (_, Type::Map(_) | Type::Object(_)) => Data::Map(BTreeMap::new()),
            (Shape::Items, _) => list(0),
            (Shape::List, _) | (_, Type::List(_) | Type::Set(_) | Type::Tuple(_)) => {
                list(LIST_LENGTH)
            }
            (Shape::Bool, _) | (_, Type::Bool) => Data::Bool(true),
            (Shape::Number, _) | (_, Type::Number) => Data::Number(1.into()),
            (Shape::Any, _) => return None,
        },
    )
}

/// The type of a known value, as `output -json` writes it. Only `ty` can tell a set or a list from a tuple.
fn type_json(data: &Data, ty: &Type) -> Json {
    declared_type(ty).unwrap_or_else(|| match data {
        Data::Bool(_) => json!("bool"),
        Data::Number(_) => json!("number"),
        Data::String(_) => json!("string"),
        Data::Null | Data::Unknown(_) => json!("dynamic"),
        Data::List(items) => {
            let types = items
                .iter()
                .enumerate()
                .map(|(index, item)| type_json(item, &ty.at_index(index)));
            json!(["tuple", Json::from_iter(types)])
        }
        Data::Map(entries) => {
            let types = entries
                .iter()
                .map(|(key, item)| (key.clone(), type_json(item, &ty.at_key(key))));
            json!(["object", Json::from_iter(types)])
        }
    })
}

/// `None` if any part of the type is not known.
fn declared_type(ty: &Type) -> Option<Json> {
    Some(match ty {
        Type::Any => return None,
        Type::String => json!("string"),
        Type::Number => json!("number"),
        Type::Bool => json!("bool"),
        Type::List(item) => json!(["list", declared_type(item)?]),
        Type::Set(item) => json!(["set", declared_type(item)?]),
        Type::Map(item) => json!(["map", declared_type(item)?]),
        Type::Tuple(items) => json!([
            "tuple",
            items
                .iter()
                .map(declared_type)
                .collect::<Option<Vec<_>>>()?
        ]),
        Type::Object(fields) => {
            let types = fields
                .iter()
                .map(|(name, field)| Some((name, declared_type(&field.ty)?)));
            json!(["object", types.collect::<Option<BTreeMap<_, _>>>()?])
        }
    })
}

fn not_known(found: &OutputUse) -> Diagnostic {
    let needs = match found.target {
        _ if found.reaches_command => "a command that runs before the engine may need",
        Target::SomeInputs => "the names of the inputs depend on",
        Target::FileOrHook => "a generated file or a hook needs",
        _ => "a setting of the unit needs",
    };
    Diagnostic::error(format!(
        "{needs} `{}`, which is not known yet",
        found.spelling()
    ))
    .code(ErrorCode::MissingOutput)
    .at(&found.span, "")
}
