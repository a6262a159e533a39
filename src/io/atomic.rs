//! Output that is whole or absent: written under a temporary name, synced, then renamed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::{failed, in_file};
use crate::error::{Error, Result, ensure, error};

/// Tells a file from another that takes its name later: its inode, length and time of writing.
type Stamp = (u64, u64, Option<SystemTime>);

thread_local! {
    /// The paths given to [`protect`], each with the one file that may be replaced there.
    static PROTECTED: RefCell<BTreeMap<PathBuf, Option<Stamp>>> = RefCell::default();
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok()?;
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let inode = 0;
    Some((inode, metadata.len(), metadata.modified().ok()))
}

/// From now on this thread replaces at `path` only what is there now, or what it wrote itself.
/// Says whether a file is there.
pub fn protect(path: &Path) -> bool {
    let found = stamp(path);
    PROTECTED.with_borrow_mut(|protected| protected.insert(path.to_owned(), found));
    found.is_some()
}

fn cannot_write(cause: impl std::fmt::Display) -> Error {
    error!(File, "cannot write: {cause}")
}

/// The file that `path` stands for, so that a symbolic link is written through and not replaced.
fn target(path: &Path) -> Result<PathBuf> {
    let Ok(existing) = path.canonicalize() else {
        // A link to a file that is yet to be made. A loop of links gives another error.
        if let Ok(link) = path.read_link() {
            path.try_exists().map_err(cannot_write)?;
            return target(&path.with_file_name(link));
        }
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!names_folder, File, "cannot write: this names a folder, not a file");
        return std::path::absolute(path).map_err(cannot_write);
    };
    ensure!(existing.is_file(), File, "cannot write: this is a folder or a device, not a file");
    Ok(existing)
}

fn temporary_beside(target: &Path) -> Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    ensure!(folder.is_dir(), File, "cannot write: there is no folder {}", folder.display());
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    (builder.prefix("emc2d-").suffix(".partial").tempfile_in(folder))
        .map_err(|cause| cannot_write(cause.kind()))
}

/// Fails now if [`replace`] could not make the file later.
pub fn check_writable(path: &Path) -> Result<()> {
    rehearse(path, |temporary| std::fs::write(temporary, "probe").map_err(cannot_write))
}

/// Has `write` fill a temporary file as [`replace`] would, and removes it.
pub fn rehearse(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    in_file(path, || {
        let target = target(path)?;
        if let Err(cause) = target.metadata() {
            ensure!(cause.kind() == ErrorKind::NotFound, File, "cannot write: {cause}");
        }
        write(temporary_beside(&target)?.path())
    })
}

/// Renames `temporary`, unless that would replace a file other than the `expected` one.
fn rename_over(expected: Option<Stamp>, mut temporary: NamedTempFile, target: &Path) -> Result<()> {
    let mut found = stamp(target);
    if found.is_none() {
        // One step, so of two programs only one succeeds. Some file systems have no such step.
        let Err(refusal) = temporary.persist_noclobber(target) else { return Ok(()) };
        (temporary, found) = (refusal.file, stamp(target));
    }
    let may_replace = found.is_none() || found == expected;
    ensure!(may_replace, File, "another program has written it meanwhile, so it is left as it is");
    temporary.persist(target).map(drop).map_err(cannot_write)
}

/// Has `write` fill a temporary file, which then takes the place of `path`.
pub fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    in_file(path, || {
        let target = target(path)?;
        let temporary = temporary_beside(&target)?;
        if let Err(cause) = write(temporary.path()) {
            // HDF5 keeps a file open when it cannot close it, and that would keep the disk full.
            let _ = temporary.as_file().set_len(0);
            return Err(cause);
        }
        if let Ok(old) = target.metadata() {
            // Some file systems have no permissions to keep.
            let _ = temporary.as_file().set_permissions(old.permissions());
        }
        temporary.as_file().sync_all().map_err(cannot_write)?;
        match PROTECTED.with_borrow(|protected| protected.get(path).copied()) {
            Some(expected) => {
                rename_over(expected, temporary, &target)?;
                protect(path);
            }
            None => drop(temporary.persist(&target).map_err(cannot_write)?),
        }
        // Makes the rename last. Some file systems cannot sync a folder, and the file is whole anyway.
        let _ = File::open(target.parent().unwrap_or(&target)).and_then(|folder| folder.sync_all());
        Ok(())
    })
}

/// [`replace`] for a stream of bytes.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    replace(path, |temporary| {
        let mut stream = BufWriter::new(File::create(temporary).map_err(failed)?);
        fill(&mut stream).and_then(|()| stream.flush()).map_err(cannot_write)
    })
}
