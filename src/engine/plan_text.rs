//! Sorts what `plan` prints without `-json` into progress, diagnostics and the diff. Progress is
//! passed on as it comes. The rest is held back: the plan's secrets are not known until it ends.

use std::ffi::OsString;
use std::sync::LazyLock;

use regex::Regex;

use super::text_diagnostic::{self, ERROR, WARNING};
use super::{Message, MessageKind};
use crate::base::diagnostic::Diagnostic;
use crate::base::process::Stream;

/// Later lines of stderr are dropped. A wrapper or `TF_LOG` may print without end.
const MOST_ERROR_LINES: usize = 20_000;

#[derive(Default)]
pub struct PlanText {
    /// The stretches of stdout that lie between a blank line and the next line of progress.
    held: Vec<Vec<String>>,
    is_holding: bool,
    /// All of stderr from its first error on.
    errors: Vec<String>,
    stderr_was_blank: bool,
}

#[derive(Default)]
pub struct Printed {
    pub diff: Option<String>,
    /// The warnings, and the lines that belong to nothing else.
    pub messages: Vec<Message>,
    pub errors: Vec<Diagnostic>,
}

impl PlanText {
    /// Returns the line if it may be shown now.
    pub fn push(&mut self, stream: Stream, line: &str) -> Option<Message> {
        if stream == Stream::Stderr {
            if !self.errors.is_empty() || (self.stderr_was_blank && line.starts_with(ERROR)) {
                if self.errors.len() < MOST_ERROR_LINES {
                    self.errors.push(line.to_owned());
                }
                return None;
            }
            self.stderr_was_blank = line.is_empty();
            return Some(Message::plain(line));
        }
        if let Some(kind) = progress(line) {
            self.is_holding = false;
            let text = line.to_owned();
            return Some(Message { text, kind });
        }
        // The engine puts a blank line before its diff, and before each diagnostic.
        if line.is_empty() && !self.is_holding {
            self.is_holding = true;
            self.held.push(Vec::new());
        }
        match self.held.last_mut().filter(|_| self.is_holding) {
            Some(held) => held.push(line.to_owned()),
            None => return Some(Message::plain(line)),
        }
        None
    }

    pub fn finish(self, has_failed: bool) -> Printed {
        let mut printed = Printed::default();
        let mut stderr = self.errors.as_slice();
        printed.errors = take_errors(&mut stderr, has_failed);
        let noise = stderr.iter().map(|line| Message::plain(line));
        printed.messages.extend(noise);
        // A wrapper may have joined the two streams.
        let may_be_joined = printed.errors.is_empty();
        for held in &self.held {
            let mut lines = held.as_slice();
            if may_be_joined {
                printed.errors.extend(take_errors(&mut lines, has_failed));
            }
            let mut diff = split_off(&mut lines, |rest| starts_diff(&rest[0]));
            let after_diff = split_off(&mut diff, |rest| rest[0].starts_with(WARNING));
            let before_diff = split_off(&mut lines, |rest| rest[0].starts_with(WARNING));
            // An indented line may be part of a diff whose heading is new to us.
            let others = lines.iter().filter(|line| !line.starts_with(' '));
            let totals = diff.iter().filter(|line| line.starts_with("Plan: "));
            let plain = others.chain(totals).map(|line| Message::plain(line));
            printed.messages.extend(plain);
            for lines in [before_diff, after_diff] {
                let warnings = text_diagnostic::find_all(lines, WARNING).into_iter();
                printed.messages.extend(warnings.map(|warning| Message {
                    text: String::new(),
                    kind: MessageKind::Diagnostic(Box::new(warning)),
                }));
            }
            if !diff.is_empty() {
                printed.diff = Some(diff.join("\n").trim_end_matches('\n').to_owned());
            }
        }
        printed
    }
}

/// Whether the flag would change how `plan` prints. None of these has an effect under `-json`.
pub fn changes_layout(flag: &OsString) -> bool {
    let flag = flag.to_string_lossy();
    let name = flag.trim_start_matches('-').split('=').next();
    let names = [
        "compact-warnings",
        "concise",
        "consolidate-errors",
        "consolidate-warnings",
        "json",
        "show-sensitive",
    ];
    flag.starts_with('-') && name.is_some_and(|name| names.contains(&name))
}

/// Unless the plan is known to have failed, a line that only looks like an error is left in `lines`.
fn take_errors(lines: &mut &[String], has_failed: bool) -> Vec<Diagnostic> {
    let errors = split_off(lines, |rest| {
        (has_failed && rest[0].starts_with(ERROR))
            || text_diagnostic::starts_with_engine_error(rest)
    });
    text_diagnostic::find_all(errors, ERROR)
}

/// Takes from `lines` the first paragraph that `starts` accepts, and all that follows it.
fn split_off<'a>(lines: &mut &'a [String], starts: impl Fn(&[String]) -> bool) -> &'a [String] {
    let is_paragraph = |at: usize| at == 0 || lines[at - 1].is_empty();
    let start = (0..lines.len()).find(|&at| is_paragraph(at) && starts(&lines[at..]));
    let (before, rest) = lines.split_at(start.unwrap_or(lines.len()));
    *lines = before;
    rest
}

fn starts_diff(line: &str) -> bool {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"^(Note: Objects have changed outside|Changes to Outputs:|No changes\.|Planning failed\.",
            r"|(Terraform|OpenTofu) (used the selected providers|(will perform|will invoke|planned) the following))",
        ))
        .expect("the pattern is valid")
    });
    HEADING.is_match(line)
}

fn progress(line: &str) -> Option<MessageKind> {
    static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r#"^((?:[^\s\[:]|\[(?:[0-9]+|"(?:[^"\\]|\\.)*")\])+)(?: \(deposed object [0-9a-f]+\))?: "#,
            r"(?:(Refreshing state|Reading|Still reading)\.\.\.(?: \[|$)",
            r"|(?:Preparing import|(?:Still )?(?i:opening|renewing|closing)|Configuration unknown, deferring)\.\.\.(?: \[|$)",
            r"|(?:Read|Open|Opening|Renew|Close|Closing) complete after |Deferred due to )",
        ))
        .expect("the pattern is valid")
    });
    if line.starts_with("Acquiring state lock.") {
        return Some(MessageKind::WaitingForLock);
    }
    if line.starts_with("Releasing state lock.") {
        return Some(MessageKind::Other);
    }
    let parts = PROGRESS.captures(line)?;
    let address = parts[1].to_owned();
    Some(match parts.get(2) {
        Some(_) => MessageKind::Refreshing { address },
        None => MessageKind::Other,
    })
}

#[cfg(test)]
mod tests {
    use indoc::indoc;

    use super::*;

    #[test]
    fn only_progress_is_shown_before_the_plan_ends() {
        let stdout = indoc! {r#"

            Warning: Deprecated Parameter

            It failed:

            Error: not this one
            example.com: Connection refused...
            a_b.c["x: y"]: Refreshing state... [id=1]

            Changes to Outputs:
              + o = "secret"

            Warning: Waiting...

            Releasing state lock. This may take a few moments...
        "#};
        let mut text = PlanText::default();
        let shown: Vec<_> = stdout
            .lines()
            .filter_map(|line| Some(text.push(Stream::Stdout, line)?.kind))
            .collect();
        assert!(matches!(
            &shown[..],
            [MessageKind::Refreshing { address }, MessageKind::Other] if address == r#"a_b.c["x: y"]"#
        ));
        let printed = text.finish(false);
        assert!(printed.errors.is_empty());
        assert_eq!(
            printed.diff.unwrap(),
            "Changes to Outputs:\n  + o = \"secret\""
        );
        let warnings = printed.messages.into_iter().filter_map(|it| match it.kind {
            MessageKind::Diagnostic(warning) => Some((warning.message, warning.notes.concat())),
            _ => None,
        });
        assert_eq!(
            Vec::from_iter(warnings),
            [
                (
                    "Deprecated Parameter".into(),
                    "It failed:\n\nError: not this one\nexample.com: Connection refused...".into()
                ),
                ("Waiting...".into(), String::new())
            ]
        );
    }
}
