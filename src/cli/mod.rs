//! The `emc2d` command, a client of the same plan as any other caller.

mod bench;
mod export;
mod flags;
mod info;
mod iterate;
mod output;
mod ranks;
mod report;
mod run;
mod select;
mod signals;
mod simulate;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::output::claim;
use crate::error::{Result, error};

/// Sorts sparse X-ray photon frames into classes by 2D EMC
#[derive(Parser)]
#[command(name = "emc2d", version)]
enum Command {
    /// Classify photon frames, and write a result file
    Run(Box<run::Run>),
    /// Label photon frames with the classes of an earlier result
    Classify(Box<run::Classify>),
    /// Say what a file is, what it holds and what a run on it would take
    Info(Box<info::Info>),
    /// Write a result as one HTML page
    Report(report::Report),
    /// List or copy the frames of chosen classes
    Select(select::Select),
    /// Write a result in Dragonfly's formats, or as a picture
    Export(export::Export),
    /// Write a folder of frames whose classes are known
    Simulate(simulate::Simulate),
    /// Simulate a mixture, classify it and draw the classes
    Demo(simulate::Demo),
    /// List the devices that were found, and say why others were not
    Devices,
    /// Time each stage of an iteration on each backend
    Bench(bench::Bench),
    /// Print the script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
}

/// Exits with 0, with 1 for a failure, or with 2 for wrong usage.
pub fn main() -> ExitCode {
    signals::survive_file_size_limit();
    let outcome = match Command::parse() {
        Command::Run(command) => ranks::launched(|cluster| command.run(cluster)),
        Command::Classify(command) => ranks::launched(|cluster| command.run(cluster)),
        Command::Info(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Select(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Simulate(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Devices => bench::list_devices(),
        Command::Bench(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "emc2d", &mut script);
            to_stdout(|out| out.write_all(&script))
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            note(format_args!("error: {cause}"));
            ExitCode::FAILURE
        }
    }
}

/// Ends the program as clap does, for wrong usage that shows only after parsing.
fn wrong_usage(subcommand: &str, message: impl std::fmt::Display) -> ! {
    let mut command = Command::command();
    command.build();
    let mut command = command.find_subcommand(subcommand).unwrap_or(&command).clone();
    command.error(clap::error::ErrorKind::ValueValidation, message).exit()
}

/// Progress goes to standard output. A reader that has gone must not end a run, as `println!` would.
fn say(line: impl std::fmt::Display) {
    if !ranks::is_silent() {
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}

fn note(line: impl std::fmt::Display) {
    if !ranks::is_silent() {
        let _ = writeln!(std::io::stderr(), "{line}");
    }
}

fn warn(warnings: impl IntoIterator<Item = String>) {
    warnings.into_iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

/// Output that is the point of a command, so a failure counts, unless the reader has had enough.
fn to_stdout(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error!(File, "cannot write to standard output: {cause}"))
        }
        _ => Ok(()),
    }
}

fn make_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path)
        .map_err(|cause| error!(File, "{}: cannot make the folder: {cause}", path.display()))
}

/// A path as one word of a shell's command line.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into_owned() };
    shlex::try_quote(&text).map(String::from).unwrap_or_default()
}
