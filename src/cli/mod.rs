//! The `emc2d` command, a client of the same plan as any other caller.

mod bench;
mod caller;
mod choosing;
mod compare;
mod console;
mod demo;
mod export;
mod flags;
mod info;
mod inspect;
mod iterate;
mod output;
mod ranks;
mod report;
mod run;
mod select;
mod signals;
mod simulate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::console::{complain, refuse, to_stdout};
use crate::error::Result;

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
    /// Look at photon frames before a run: faults, centre, hit rate, and what it would choose
    Inspect(Box<inspect::Inspect>),
    /// Write a result as one HTML page
    Report(report::Report),
    /// List or copy the frames of chosen classes, or make a Dragonfly project of them
    Select(Box<select::Select>),
    /// Match the classes of two results, and say how far they agree
    Compare(compare::Compare),
    /// Write a result in Dragonfly's formats, or as a picture
    Export(export::Export),
    /// Write a folder of frames whose truth is known
    Simulate(simulate::Simulate),
    /// Simulate a beamtime, classify it and draw the classes
    Demo(demo::Demo),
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
    let command = Command::try_parse().unwrap_or_else(|cause| refuse(cause));
    match caller::follow().and_then(|()| run(command)) {
        Ok(()) => {
            caller::tell("done", "");
            ExitCode::SUCCESS
        }
        Err(cause) => {
            complain(&cause);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Run(command) => ranks::launched(|cluster| command.run(cluster)),
        Command::Classify(command) => ranks::launched(|cluster| command.run(cluster)),
        Command::Info(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Select(command) => command.run(),
        Command::Compare(command) => command.run(),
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
    }
}
