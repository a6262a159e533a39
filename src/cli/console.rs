//! What the commands print. Of several ranks, rank 0 speaks for all.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::HumanCount;

use super::caller;
use crate::data::optics::Optics;
use crate::error::{Error, Result, error};
use crate::io::result::Census;

static IS_SILENT: AtomicBool = AtomicBool::new(false);

pub fn is_silent() -> bool {
    IS_SILENT.load(Ordering::Relaxed)
}

pub fn set_silent(is_silent: bool) {
    IS_SILENT.store(is_silent, Ordering::Relaxed);
}

/// Ends the program as clap does, for wrong usage of a subcommand that shows only after parsing.
pub fn wrong_usage<A: clap::Args>(name: &'static str, message: &str) -> ! {
    let mut command = A::augment_args(clap::Command::new(name).bin_name(format!("emc2d {name}")));
    refuse(command.error(clap::error::ErrorKind::ValueValidation, message))
}

pub fn refuse(cause: clap::Error) -> ! {
    let text = cause.to_string();
    let parts = text.trim_start_matches("error: ").split("\n\n");
    let parts =
        parts.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let words = Vec::from_iter(parts.map(str::trim));
    caller::tell_failure(&error!(Argument, "{}", words.join("; ")));
    cause.exit()
}

/// Progress goes to standard output. A reader that has gone must not end a run, as `println!` would.
pub fn say(line: impl Display) {
    if caller::exists() {
        caller::tell("note", line);
    } else if !is_silent() {
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}

pub fn note(line: impl Display) {
    if caller::exists() {
        caller::tell("note", line);
    } else if !is_silent() {
        let _ = writeln!(std::io::stderr(), "{line}");
    }
}

pub fn warn(warnings: impl IntoIterator<Item = String>) {
    warnings.into_iter().for_each(|warning| match caller::exists() {
        true => caller::tell("warning", warning),
        false => note(format_args!("warning: {warning}")),
    });
}

pub fn complain(cause: &Error) {
    match caller::exists() {
        true => caller::tell_failure(cause),
        false => note(format_args!("error: {cause}")),
    }
}

/// Output that is the point of a command, so a failure counts, unless the reader has had enough.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error!(File, "cannot write to standard output: {cause}"))
        }
        _ => Ok(()),
    }
}

/// A path as one word of a shell's command line.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into_owned() };
    shlex::try_quote(&text).map(String::from).unwrap_or_default()
}

/// Those that are known, each with its name.
pub fn optics_rows(optics: Optics) -> impl Iterator<Item = (&'static str, String)> {
    let Optics { wavelength, distance, pixel_size } = optics;
    let distance = distance.map(|pixels| match pixel_size {
        Some(size) => format!("{pixels:.2} pixels, {:.5} m", pixels * size),
        None => format!("{pixels:.2} pixels"),
    });
    let rows = [
        ("wavelength", wavelength.map(|metres| format!("{:.4} nm", 1e9 * metres))),
        ("distance", distance),
        ("pixel size", pixel_size.map(|metres| format!("{:.1} um", 1e6 * metres))),
    ];
    rows.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// Such as `1,200 blank and 3 spoilt`, if a result has any such frames.
pub fn unlabelled(&Census { blank, spoilt, .. }: &Census) -> Option<String> {
    let [n_blank, n_spoilt] = [blank, spoilt].map(|count| HumanCount(count as u64));
    (blank + spoilt > 0).then(|| format!("{n_blank} blank and {n_spoilt} spoilt"))
}
