//! All that is found while a stack is built, and the limit on how much may be built.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::Arc;

use super::expr::{Expr, Kind};
use crate::base::diagnostic::{Diagnostic, Error, Result, SourceFile, Suggestions};
use crate::base::value::Data;

/// Vars and instances multiply what is written, so the size of the file is no bound.
const MOST_VALUES: usize = 3_000_000;
const BYTES_IN_A_VALUE: usize = 64;
/// What a table costs in memory before it holds anything, and a reference to an output.
pub const VALUES_IN_A_TABLE: usize = 16;
const VALUES_IN_A_WIRE: usize = 2;
/// Of each severity. Showing one reads its file.
const MOST_FINDINGS: usize = 500;
const CUT_SHORT: &str = "cut-short";

type Identity = (String, Option<(*const SourceFile, usize)>);

#[derive(Default)]
pub struct Findings {
    list: RefCell<Vec<Diagnostic>>,
    seen: RefCell<HashSet<Identity>>,
    errors: Cell<usize>,
    warnings: Cell<usize>,
    suggestions: Suggestions,
    values: Cell<usize>,
}

impl Findings {
    /// A mistake in defaults, or in a layer with instances, is met many times and kept once.
    pub fn push(&self, found: impl Into<Error>) {
        for mut found in found.into().0 {
            let count = if found.is_error() { &self.errors } else { &self.warnings };
            if count.get() >= MOST_FINDINGS {
                let kind = if found.is_error() { "errors" } else { "warnings" };
                let message = format!("only the first {MOST_FINDINGS} {kind} are shown");
                found = Diagnostic { severity: found.severity, ..Diagnostic::error(message).code(CUT_SHORT) };
            }
            let place =
                found.labels.first().map(|label| (Arc::as_ptr(&label.span.file), label.span.range.start));
            if self.seen.borrow_mut().insert((found.message.clone(), place)) {
                count.set(count.get() + usize::from(found.code != Some(CUT_SHORT)));
                self.list.borrow_mut().push(found);
            }
        }
    }

    pub fn keep<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.push(error)).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.errors.get() > 0
    }

    pub fn may_suggest(&self) -> bool {
        self.suggestions.take_one()
    }

    pub fn suggest<'a>(
        &self,
        error: Diagnostic,
        written: &str,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Diagnostic {
        if self.may_suggest() { error.suggest(written, names) } else { error }
    }

    /// Accounts for this many more values, and fails from the limit on.
    pub fn spend(&self, values: usize) -> Result<()> {
        self.values.set(self.values.get() + values);
        if self.values.get() <= MOST_VALUES {
            return Ok(());
        }
        Err(Diagnostic::error("the stack is too large once its vars, defaults and instances are filled in")
            .code("limit")
            .note("it may come to 3,000,000 values and edges, counting 64 bytes of text as one and a table as 16")
            .help("move large values into a var file, or split the stack")
            .into())
    }

    pub fn spend_on_text(&self, text: &str) -> Result<()> {
        self.spend(1 + text.len() / BYTES_IN_A_VALUE)
    }

    pub fn spend_on_copy(&self, expr: &Expr) -> Result<()> {
        self.spend(0)?;
        let mut bytes = 0;
        expr.walk(&mut |part| {
            bytes += BYTES_IN_A_VALUE
                + match &part.kind {
                    Kind::Data(Data::String(text)) | Kind::Env(text) => text.len(),
                    Kind::Data(Data::Number(number)) => number.as_str().len(),
                    Kind::Map(entries) => {
                        entries.keys().map(String::len).sum::<usize>() + VALUES_IN_A_TABLE * BYTES_IN_A_VALUE
                    }
                    Kind::Output(_) => VALUES_IN_A_WIRE * BYTES_IN_A_VALUE,
                    _ => 0,
                };
        });
        self.spend(bytes / BYTES_IN_A_VALUE)
    }

    /// In the order of the files.
    pub fn into_list(self) -> Vec<Diagnostic> {
        let mut list = self.list.into_inner();
        list.sort_by_cached_key(|found| {
            found.labels.first().map(|label| (label.span.file.path.clone(), label.span.range.start))
        });
        list
    }
}
