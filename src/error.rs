//! The one error type. Its kinds are the C interface's codes.

use std::fmt;

/// What sort of failure an [`Error`] is. The numbers are the C codes and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is wrong.
    Argument = 1,
    /// The call needs something that the plan does not have yet, or no longer allows.
    State = 2,
    /// Memory ran out.
    Memory = 3,
    /// A device failed or is missing.
    Device = 4,
    /// A file cannot be read or written.
    File = 5,
    /// The caller stopped the work.
    Cancelled = 6,
    /// Another call is using the plan.
    Busy = 7,
    /// This build cannot do that.
    Unsupported = 8,
    /// A fault in the library.
    Internal = 9,
}

impl ErrorKind {
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        use ErrorKind::*;
        let kinds = [Argument, State, Memory, Device, File, Cancelled, Busy, Unsupported, Internal];
        kinds.into_iter().find(|&kind| kind as u8 == code)
    }
}

/// A failure, with a message that names the cause and the place.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of every call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Puts the place, such as a file's name, before the message.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }

    /// Puts what its user can do, or a likely cause, after the message.
    pub(crate) fn advised(self, advice: &str) -> Self {
        Self::new(self.kind, format!("{}; {advice}", self.message))
    }

    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// `error!(Argument, "frame {d} ...")` makes an [`Error`].
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+))
    };
}

/// `ensure!(condition, Argument, "...")` returns that error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($kind, $($message)+));
        }
    };
}

/// `bail!(Argument, "...")` returns that error.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

pub(crate) use {bail, ensure, error};
