//! Which frames of the photon files are read: those that meet a filter, or those of an earlier run.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::cell::read_cells;
use super::condition::Condition;
use super::photons::PhotonFile;
use super::settings::{Filter, InputSettings};
use super::witness::{self, Witness};
use super::{h5, in_file};
use crate::data::memory;
use crate::error::{Result, ensure, error};

/// The datasets of a file of flags: one for each frame, and the photon files that those are in.
pub const FLAGS: &str = "/selected";
const FILES: &str = "/input/files";
const FILE_FRAMES: &str = "/input/file_frames";

/// Writes a mark for each frame of these files, which have so many frames.
pub fn write_flags(
    path: &Path,
    marks: &[bool],
    (files, counts): (&[String], &[i32]),
    witness: Option<&Witness>,
) -> Result<()> {
    h5::write(path, |file| {
        file.list(FLAGS, bytemuck::cast_slice::<bool, u8>(marks))?;
        file.texts(FILES, files)?;
        file.list(FILE_FRAMES, counts)?;
        witness.map_or(Ok(()), |witness| witness.write(file))
    })
}

fn read_marks(file: &h5::File, filter: &Filter) -> Result<Vec<bool>> {
    // A dataset's own name may look like a condition.
    let whole = Some(Condition::not_zero(&filter.text)).filter(|whole| file.has(&whole.name));
    let condition = whole.as_ref().unwrap_or(&filter.condition);
    let dataset = file.dataset(&condition.name)?;
    ensure!(dataset.kind().is_number(), File, "dataset {} does not hold numbers", condition.name);
    read_cells(&dataset, |value| condition.holds(&value))
}

/// A filter's marks from a file that holds no photons.
struct Outside {
    path: PathBuf,
    marks: Vec<bool>,
    /// The photon files that they are for, each with its marks, if the file says so.
    parts: Vec<(PathBuf, Range<usize>)>,
    witness: Option<Witness>,
    /// Otherwise they are taken in turn, and so many have been.
    n_taken: usize,
}

impl Outside {
    fn read(path: &Path, filter: &Filter) -> Result<Self> {
        ensure!(h5::is_hdf5(path)?, File, "a filter's file must be HDF5; text is a --blacklist");
        let file = h5::File::open(path)?;
        let (marks, mut parts, mut end) = (read_marks(&file, filter)?, Vec::new(), 0);
        let names = file.first_of(&[FILES])?.map(|names| names.texts()).transpose()?;
        let mut witness = None;
        // Frames that came from memory are those of one file without a name.
        if let Some(names) = names.filter(|names| names != &[""]) {
            let counts = file.dataset(FILE_FRAMES)?.read_exactly::<u32>(names.len(), "files")?;
            for (name, &count) in names.into_iter().zip(&counts) {
                parts.push((name.into(), end..end + count as usize));
                end += count as usize;
            }
            let (name, found) = (&filter.condition.name, marks.len());
            ensure!(
                end == found,
                File,
                "dataset {name} is {found}, but its files have {end} frames"
            );
            witness = Witness::read(&file, counts.iter().map(|&count| count as i32).collect())?;
        }
        Ok(Self { path: path.to_owned(), marks, parts, witness, n_taken: 0 })
    }

    /// A photon file is known by its path, or else by its name if it has moved or is surely a copy.
    /// Either way it must have the frames that the flags were made for.
    fn part_of(&self, photons: &Path) -> Result<Range<usize>> {
        let (all, place) = (0..self.parts.len(), photons.canonicalize().ok());
        let is_here = |&at: &usize| self.parts[at].0.canonicalize().ok() == place;
        let is_namesake = |&at: &usize| {
            let (path, witness) = (&self.parts[at].0, self.witness.as_ref());
            path.file_name() == photons.file_name()
                && (!path.exists() || witness.is_some_and(|witness| witness.is_sure_of(at)))
        };
        let here = Vec::from_iter(all.clone().filter(is_here));
        let (mut found, mut objection) = (Vec::new(), None);
        for at in if here.is_empty() { all.filter(is_namesake).collect() } else { here } {
            match self.witness.as_ref().map(|witness| witness.open(at, photons)) {
                Some(Err(cause)) => objection = Some(cause),
                _ => found.push(at),
            }
        }
        match (&found[..], objection) {
            (&[at], _) => Ok(self.parts[at].1.clone()),
            ([], Some(cause)) => Err(cause.at("its flags are for other frames").advised(&format!(
                "if it holds the same shots, delete {} from the flags",
                witness::GROUP
            ))),
            _ => Err(error!(
                File,
                "its {FILES} do not tell which flags are for {}",
                photons.display()
            )),
        }
    }

    fn take(&mut self, photons: &PhotonFile) -> Result<Vec<bool>> {
        let (n_frames, name) = (photons.layout.n_frames, photons.path.display());
        let own = match self.parts.is_empty() {
            true => self.n_taken..self.marks.len().min(self.n_taken + n_frames),
            false => self.part_of(&photons.path)?,
        };
        let found = own.len();
        ensure!(
            found == n_frames,
            File,
            "it has {found} values for the {n_frames} frames of {name}"
        );
        self.n_taken = own.end;
        memory::copy(&self.marks[own])
    }
}

/// Marks the frames of a run's files, which it is given one after another.
pub struct Picker {
    filter: Option<Filter>,
    outside: Option<Outside>,
    known: std::vec::IntoIter<Vec<bool>>,
}

impl Picker {
    pub fn new(settings: &InputSettings) -> Result<Self> {
        let filter = settings.filter.clone();
        let named = filter.as_ref().and_then(|filter| Some((filter.file.as_deref()?, filter)));
        let outside = named.map(|(path, filter)| in_file(path, || Outside::read(path, filter)));
        let known = settings.earlier.picks.clone().into_iter();
        Ok(Self { outside: outside.transpose()?, filter, known })
    }

    /// None stands for all frames. The file learns of the marks, to judge its lengths by those frames.
    pub fn pick(&mut self, photons: &mut PhotonFile) -> Result<Option<Vec<bool>>> {
        let picks = match (self.known.next(), &mut self.outside, &self.filter) {
            (Some(known), ..) => photons.expect_frames(known.len()).map(|()| known)?,
            (_, Some(outside), _) => in_file(&outside.path.clone(), || outside.take(photons))?,
            (_, _, Some(filter)) => in_file(&photons.path, || own_marks(photons, filter))?,
            _ => return Ok(None),
        };
        if let Some(home) = &mut photons.hdf5 {
            home.picks = Some(memory::copy(&picks)?);
        }
        Ok(Some(picks))
    }

    /// Requires that no marks are left over.
    pub fn finish(self) -> Result<()> {
        let Some(Outside { path, marks, parts, n_taken, .. }) = self.outside else { return Ok(()) };
        ensure!(
            !parts.is_empty() || n_taken == marks.len(),
            File,
            "{}: it has {} values, but the photon files have {n_taken} frames",
            path.display(),
            marks.len()
        );
        Ok(())
    }
}

fn own_marks(photons: &PhotonFile, filter: &Filter) -> Result<Vec<bool>> {
    let name = &filter.condition.name;
    let marks = read_marks(&photons.home_of(name)?.file, filter)?;
    let (found, n_frames) = (marks.len(), photons.layout.n_frames);
    ensure!(found == n_frames, File, "dataset {name} is {found}, but there are {n_frames} frames");
    Ok(marks)
}
