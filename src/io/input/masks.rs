//! Joins the masks of a run's files, or puts the user's in their place.

use super::survey::Survey;
use crate::data::detector::{BAD, GOOD};
use crate::data::memory;
use crate::error::{Result, ensure};
use crate::io::in_file;
use crate::io::mask::{Reader, merge};
use crate::io::settings::is_none;

impl Survey<'_> {
    /// For each frame of the files, whether it is picked and not excluded.
    fn used_frames(&self) -> Result<Vec<bool>> {
        let mut used = Vec::new();
        memory::reserve(&mut used, self.n_file_frames())?;
        for file in 0..self.files.len() {
            used.extend(self.picks(file)?);
        }
        let exclusions = used.iter_mut().zip(self.exclusions.iter().flatten());
        exclusions.for_each(|(is_used, &flag)| *is_used &= flag == 0.0);
        Ok(used)
    }

    pub(super) fn read_masks(&mut self) -> Result<()> {
        let given = self.settings.mask.clone();
        if given.as_deref().is_some_and(is_none) {
            self.geometry.mask.fill(GOOD);
            return Ok(());
        }
        let used = self.used_frames()?;
        self.add_own_masks(&used)?;
        let Some(path) = given else { return self.add_geometrys_masks(&used) };
        let mut reader = Reader::new(&self.geometry, &self.frame.0, &self.settings, &used);
        let mask = reader.file(&path, None)?;
        let is_revived = |i: &usize| {
            self.geometry.mask[*i] == BAD && mask[*i] != BAD && self.geometry.x[*i].is_finite()
        };
        let n_revived = (0..mask.len()).filter(is_revived).count();
        reader.warnings.extend((n_revived > 0 && !self.geometry.is_plans_own).then(|| {
            format!("it replaces the input's own mask, and so uses {n_revived} pixels that are bad in that")
        }));
        self.warnings.add(path.display(), reader.warnings);
        self.geometry.mask = mask;
        Ok(())
    }

    fn add_own_masks(&mut self, mut used: &[bool]) -> Result<()> {
        let named = self.panels.as_ref().map_or(&[][..], |panels| &panels.values.own_masks);
        let mut first: Option<Vec<u8>> = None;
        for (path, &(n_frames, _)) in self.paths.iter().zip(&self.files) {
            let own_used;
            (own_used, used) = used.split_at(n_frames);
            let Some(home) = self.reopen(path, n_frames)?.hdf5 else {
                let is_sought =
                    self.settings.mask_dataset.is_some() && self.settings.mask.is_none();
                ensure!(
                    !is_sought,
                    File,
                    "{}: it is not HDF5, so --mask-dataset needs a --mask",
                    path.display()
                );
                let lost = named.iter().filter(|_| self.settings.mask.is_none());
                for dataset in lost.map(|named| &named.dataset) {
                    let text = format!("it lacks the geometry's mask {dataset}; give --mask");
                    self.warnings.one(path.display(), text);
                }
                continue;
            };
            let mut reader = Reader::new(&self.geometry, &self.frame.0, &self.settings, own_used);
            let advise =
                |cause: crate::Error| cause.advised("--mask replaces it, or `none` drops it");
            let mask = in_file(path, || reader.own(&home, named).map_err(advise))?;
            let mut warnings = reader.warnings;
            if let Some(mask) = mask {
                merge(&mut self.geometry.mask, &mask);
                if *first.get_or_insert_with(|| mask.clone()) != mask
                    && self.settings.mask.is_none()
                {
                    warnings.push("its mask differs from the first one; a pixel that is bad in one file is left out of all".into());
                }
            }
            self.warnings.add(path.display(), warnings);
        }
        Ok(())
    }

    /// A geometry often comes without the files that it names, so their absence stops nothing.
    fn add_geometrys_masks(&mut self, used: &[bool]) -> Result<()> {
        for (path, named) in self.panels.iter().flat_map(|panels| &panels.values.mask_files) {
            let mut reader = Reader::new(&self.geometry, &self.frame.0, &self.settings, used);
            let mask = reader.file(path, Some(named));
            self.warnings.add(path.display(), reader.warnings);
            match mask {
                Ok(mask) => merge(&mut self.geometry.mask, &mask),
                Err(cause) if cause.kind() == crate::ErrorKind::Memory => return Err(cause),
                Err(cause) => {
                    let text = format!("its mask_file is not applied, so give --mask: {cause}");
                    self.warnings.one(&self.detector_name, text);
                }
            }
        }
        Ok(())
    }
}
