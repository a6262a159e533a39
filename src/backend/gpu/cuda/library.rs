//! One of NVIDIA's libraries, called as cudarc declares it.
//!
//! cudarc's own loader takes the first of some fixed names, which may be a stub or the wrong
//! release, and it panics at a missing function. So only the looking up is done here.

use std::path::{Path, PathBuf};

use crate::error::{Result, error};

/// A `CUresult` or an `nvrtcResult`. A newer library may give one that cudarc's enums lack.
pub type Status = u32;

/// The type of one of cudarc's functions.
pub trait Declaration {
    /// That of the library's function behind it.
    type Export: Copy;
}

macro_rules! declarations {
    ($first:ident $($rest:ident)*) => {
        impl<Output, $first, $($rest),*> Declaration for unsafe fn($first, $($rest),*) -> Output {
            type Export = unsafe extern "C" fn($first, $($rest),*) -> Status;
        }
        declarations!($($rest)*);
    };
    () => {};
}
declarations!(A B C D E F G H I J K);

/// `status_of!(library, sys::function(..))` makes the call. It fails only if there is no such function.
macro_rules! status_of {
    ($library:expr, $sys:ident::$function:ident($($argument:expr),*)) => {{
        let declared: unsafe fn($(status_of!(any type for $argument)),*) -> _ = $sys::$function;
        $library.export(stringify!($function), declared).map(|export| export($($argument),*))
    }};
    (any type for $argument:expr) => { _ };
}
pub(super) use status_of;

pub struct Library {
    /// A path, or a bare name that the system's loader has found.
    pub path: PathBuf,
    loaded: libloading::Library,
}

impl Library {
    /// None if there is no such file, or this machine cannot load it.
    pub fn open(path: &Path) -> Option<Self> {
        // SAFETY: only NVIDIA's own start-up code runs.
        let loaded = unsafe { libloading::Library::new(path) }.ok()?;
        Some(Self { path: path.into(), loaded })
    }

    /// # Safety
    /// `F` is the type of the function, and the result does not outlive `self`.
    pub unsafe fn symbol<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type.
        let symbol = unsafe { self.loaded.get(name) };
        symbol.map(|symbol| *symbol).map_err(|_| error!(Device, "too old: it lacks {name}"))
    }

    /// # Safety
    /// As for [`Self::symbol`], where `F` is the type of cudarc's function of that name.
    pub unsafe fn export<F: Declaration>(&self, name: &str, _declared: F) -> Result<F::Export> {
        // SAFETY: as above.
        unsafe { self.symbol(name) }
    }
}
