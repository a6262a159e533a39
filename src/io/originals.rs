//! A result's photon files, wherever they are now. None is opened without being recognised.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use super::failed;
use super::photons::PhotonFile;
use super::result::{FrameOrigin, ResultFile};
use super::witness::Witness;
use crate::data::{Frames, memory};
use crate::error::{Result, ensure};

/// Makes the witness of a result whose files may have moved. Only a plan knows which pixels oriented.
pub type Summon = fn(&ResultFile, &[PathBuf]) -> Result<Witness>;

pub struct Originals<'a> {
    pub result: &'a ResultFile,
    pub origin: Arc<FrameOrigin>,
    /// Where the files are, if they have moved.
    moved: &'a [PathBuf],
    summon: Summon,
    witness: OnceCell<Witness>,
}

impl<'a> Originals<'a> {
    pub fn new(result: &'a ResultFile, moved: &'a [PathBuf], summon: Summon) -> Result<Self> {
        let origin = result.origin_or_nameless()?;
        Ok(Self { result, origin, moved, summon, witness: OnceCell::new() })
    }

    pub fn witness(&self) -> Result<&Witness> {
        if let Some(witness) = self.witness.get() {
            return Ok(witness);
        }
        let witness = (self.summon)(self.result, self.moved)?;
        Ok(self.witness.get_or_init(|| witness))
    }

    /// These frames, which ascend, file by file, each lot with its file's number.
    pub fn by_file<'b>(&self, frames: &'b [usize]) -> impl Iterator<Item = (usize, &'b [usize])> {
        let files = &self.origin.source_file;
        frames.chunk_by(|&a, &b| files[a] == files[b]).map(|lot| (files[lot[0]] as usize, lot))
    }

    pub fn open(&self, number: usize) -> Result<PhotonFile> {
        let path = self.origin.path(number, self.moved)?;
        self.witness()?.open(number, &path)
    }

    /// Each file's absolute path. The new place of one that holds any of `frames` is checked.
    pub fn names(&self, frames: &[usize]) -> Result<Vec<String>> {
        if self.moved.is_empty() || self.result.origin.is_none() {
            return Ok(self.origin.files.clone());
        }
        self.by_file(frames).try_for_each(|(number, _)| self.open(number).map(drop))?;
        self.origin.expect_files(self.moved.len())?;
        let name = |path| Ok(std::path::absolute(path).map_err(failed)?.to_string_lossy().into());
        self.moved.iter().map(name).collect()
    }

    /// Reads these frames again, unmasked and unbinned.
    pub fn read(&self, wanted: &[usize]) -> Result<Frames> {
        let (origin, photons) = (&self.origin, self.result.of_frames("photons")?);
        ensure!(
            origin.file_pixels > 0,
            State,
            "the result's frames came from no file, so there are no photons to copy"
        );
        let mut frames = Frames::empty(origin.file_pixels)?;
        for (number, lot) in self.by_file(wanted) {
            let known = |&frame: &usize| (origin.source_index[frame] as usize, photons[frame]);
            let (file, known) = (self.open(number)?, memory::collect(lot.iter().map(known))?);
            self.witness()?.stream(&file, &known, |lit| {
                frames.push_sparse(lit.iter().map(|lit| (lit.pixel.into(), lit.count.into())))
            })?;
        }
        Ok(frames)
    }
}
