//! The command as the child of another program, such as the Python package.
//!
//! That program sets `EMC2D_CALLER`, and holds a pipe to standard input open. All that the command
//! has to say then goes to standard error as lines of `emc2d KIND TEXT`, with a NUL for each newline
//! in the text. The last is `done`, or `error` with a text that starts with the error's C code.

use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

use crate::error::{Error, Result};
use crate::host;

static EXISTS: LazyLock<bool> = LazyLock::new(|| std::env::var_os("EMC2D_CALLER").is_some());

pub fn exists() -> bool {
    *EXISTS
}

/// Does nothing without a caller.
pub fn tell(kind: &str, text: impl Display) {
    if exists() {
        // A driver may have left a line of its own unfinished.
        let line = format!("\nemc2d {kind} {}\n", text.to_string().replace('\n', "\0"));
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}

pub fn tell_failure(cause: &Error) {
    tell("error", format_args!("{} {cause}", cause.kind() as u8));
}

/// Stops the command, as a signal would, if its caller dies.
pub fn follow() -> Result<()> {
    let wait = || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        // This thread takes no signals, so the signal goes to the whole process.
        // SAFETY: neither call touches memory.
        #[cfg(unix)]
        unsafe {
            libc::kill(libc::getpid(), libc::SIGTERM)
        };
    };
    match exists() {
        true => host::start_thread("caller", |builder| builder.spawn(wait)).map(drop),
        false => Ok(()),
    }
}
