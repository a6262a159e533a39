//! Compiled kernels on disk. Any failure here only costs a compilation.

use std::io::Write;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

/// A file that holds a binary after its digest, since drivers may crash on a damaged one.
pub struct Entry(Option<PathBuf>);

fn folder() -> Option<PathBuf> {
    let named =
        |variable| std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user = || named("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    named("EMC2D_KERNEL_CACHE").or_else(|| Some(user()?.join("emc2d").join("kernels")))
}

impl Entry {
    /// `key` is everything that the binary depends on.
    pub fn new(key: &[&str]) -> Self {
        let name: String =
            Sha256::digest(key.join("\0")).iter().map(|byte| format!("{byte:02x}")).collect();
        Self(folder().map(|folder| folder.join(name)))
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let bytes = std::fs::read(self.0.as_ref()?).ok()?;
        let (digest, binary) = bytes.split_at_checked(Sha256::output_size())?;
        (*digest == Sha256::digest(binary)[..]).then(|| binary.to_vec())
    }

    /// Other processes see the whole file or none.
    pub fn write(&self, binary: &[u8]) -> Option<()> {
        let path = self.0.as_ref()?;
        std::fs::create_dir_all(path.parent()?).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
        file.write_all(&[&Sha256::digest(binary)[..], binary].concat()).ok()?;
        file.persist(path).ok().map(drop)
    }
}
