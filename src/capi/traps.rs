//! Fortran programs often trap floating-point exceptions, and even checking for a NaN raises one.

#[cfg(unix)]
mod system {
    use std::ffi::c_int;

    /// More room than any platform's `fenv_t` needs.
    pub type Environment = [u64; 16];

    unsafe extern "C" {
        pub fn feholdexcept(saved: *mut Environment) -> c_int;
        pub fn fesetenv(saved: *const Environment) -> c_int;
    }
}

/// Runs `body` with this thread's traps masked, then puts back the host's traps and flags.
#[cfg(unix)]
pub fn masked<T>(body: impl FnOnce() -> T) -> T {
    let mut saved = system::Environment::default();
    // SAFETY: `saved` has room for the environment, and only this thread's is changed.
    unsafe { system::feholdexcept(&raw mut saved) };
    let result = body();
    // SAFETY: `feholdexcept` has filled `saved`.
    unsafe { system::fesetenv(&raw const saved) };
    result
}

#[cfg(not(unix))]
pub fn masked<T>(body: impl FnOnce() -> T) -> T {
    body()
}
