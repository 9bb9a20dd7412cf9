//! Standard output and standard error, which may be closed, full or hung up at any time.

use std::io::{self, Write};

use anstream::adapter::strip_str;
use anstream::{AutoStream, ColorChoice};

use super::ci::{Ci, github};
use crate::base::diagnostic::{Context, Result};

/// Writes a result to stdout, without its styles where colour is off.
pub fn print(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text)
}

/// Writes a result to stdout byte for byte.
pub fn print_raw(text: &str) -> Result<()> {
    write(io::stdout().lock(), text)
}

/// Writes a result that is meant for people, and may hold the words of an engine, to stdout.
pub fn show(text: &str) -> Result<()> {
    print_raw(&for_people(text, AutoStream::choice(&io::stdout())))
}

/// Writes progress to stderr.
pub fn note(text: &str) {
    note_raw(&for_people(text, AutoStream::choice(&io::stderr())));
}

/// Writes to stderr byte for byte. A failure here has nowhere to be told.
pub fn note_raw(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn for_people(text: &str, colour: ColorChoice) -> String {
    let text = if colour == ColorChoice::Never { strip_str(text).to_string() } else { text.to_owned() };
    if Ci::detect() == Some(Ci::GitHub) { github::defuse(&text) } else { text }
}

fn write(mut stream: impl Write, text: &str) -> Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        // The reader has all that it wants.
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context(|| "cannot write to standard output".to_owned()),
    }
}
