//! Tells a run's photon files from others of their size, by the photons that their frames had.

use std::collections::BTreeMap;
use std::path::Path;

use super::photons::{Counter, PhotonFile};
use super::result::FrameOrigin;
use super::settings::InputSettings;
use super::{h5, in_file};
use crate::data::frames::Lit;
use crate::data::memory;
use crate::error::{Result, ensure, error};

/// So many frames vouch for a file. Even of faint ones, no other file has them all alike.
pub const SAMPLE: usize = 32;

/// The group that holds a witness in a file of flags.
pub const GROUP: &str = "/input/witness";

/// A frame's index in its file, and its photons on the pixels that oriented.
pub type KnownFrame = (usize, f64);

pub struct Witness {
    /// The run's input settings.
    settings: BTreeMap<String, String>,
    file_frames: Vec<i32>,
    file_pixels: usize,
    /// For each pixel of the files, whether it oriented. Without these, all that is known of a frame
    /// is that it has no fewer photons than it had.
    counted: Option<Vec<bool>>,
    /// For each file, ascending.
    samples: Vec<Vec<KnownFrame>>,
}

impl Witness {
    /// `photons` are those of each frame of `origin`.
    pub fn new(origin: &FrameOrigin, photons: &[f64], counted: Option<Vec<bool>>) -> Self {
        let sample = |file: usize| {
            let lit = origin.frames_of(file).filter(|&frame| photons[frame] > 0.0);
            let step = lit.clone().count().div_ceil(SAMPLE).max(1);
            let known = |frame: usize| (origin.source_index[frame] as usize, photons[frame]);
            lit.step_by(step).map(known).collect()
        };
        Self {
            settings: origin.settings.clone(),
            file_frames: origin.file_frames.clone(),
            file_pixels: origin.file_pixels,
            counted,
            samples: (0..origin.files.len()).map(sample).collect(),
        }
    }

    /// What its user should know if it is not exact.
    pub fn caveat(&self) -> Option<String> {
        let text = "the run was binned, and its files no longer give those bins, so its photon files \
                    are told from others only roughly";
        self.counted.is_none().then(|| text.into())
    }

    /// Whether no other file could pass for this one.
    pub fn is_sure_of(&self, file: usize) -> bool {
        self.counted.is_some() && !self.samples[file].is_empty()
    }

    /// Opens the file at `path` as the run did its file of this number, and refuses another.
    pub fn open(&self, number: usize, path: &Path) -> Result<PhotonFile> {
        let mut settings = self.input_settings()?;
        // The frames may have been copied to another format.
        if !in_file(path, || h5::is_hdf5(path))? {
            settings.dataset = None;
        }
        let mut file = PhotonFile::open(path, &settings)?;
        file.expect_pixels(self.file_pixels, "the run's detector")?;
        file.expect_frames(self.file_frames[number] as usize)?;
        self.stream(&file, &self.samples[number], |_| Ok(())).map(|()| file)
    }

    fn input_settings(&self) -> Result<InputSettings> {
        let mut settings = InputSettings::default();
        self.settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    /// Passes these frames, which ascend, to `visit`, unmasked and unbinned. Each must be as it was.
    pub fn stream(
        &self,
        file: &PhotonFile,
        frames: &[KnownFrame],
        mut visit: impl FnMut(&[Lit]) -> Result<()>,
    ) -> Result<()> {
        let mut picks = memory::zeros(file.layout.n_frames)?;
        frames.iter().for_each(|&(index, _)| picks[index] = true);
        let photon_value = self.input_settings()?.photon_value.filter(|_| !file.layout.are_counts);
        let mut counter = Counter::of_every_pixel(self.file_pixels, photon_value)?.lenient();
        let is_counted = |lit: &&Lit| self.counted.as_ref().is_none_or(|it| it[lit.pixel as usize]);
        let mut frames = frames.iter();
        file.stream(Some(&picks), &mut counter, |lit| {
            let &(index, had) = frames.next().expect("each picked frame comes once");
            let counts = lit.iter().filter(is_counted).map(|lit| u64::from(lit.count));
let found = counts.sum::<u64>() as f64;
            ensure!(
                found == had || (self.counted.is_none() && found > had),
                File,
                "frame {index} has {found} photons, but had {had} in the run: this is another file, or it has changed"
            );
            visit(lit)
        })
    }

    pub fn write(&self, file: &h5::Writer) -> Result<()> {
        let name = |item: &str| format!("{GROUP}/{item}");
        let lines = self.settings.iter().map(|(name, value)| format!("{name}={value}"));
        file.texts(&name("settings"), &Vec::from_iter(lines))?;
        file.scalar(&name("file_pixels"), self.file_pixels as i64)?;
        if let Some(counted) = &self.counted {
            file.list(&name("counted"), bytemuck::cast_slice::<bool, u8>(counted))?;
        }
        let rows = self.samples.iter().enumerate().flat_map(|(number, sample)| {
            sample.iter().flat_map(move |&(index, photons)| [number as f64, index as f64, photons])
        });
        file.list(&name("frames"), &memory::gather(rows)?)
    }

    /// The one that `file` has, if any, for photon files with so many frames.
    pub fn read(file: &h5::File, file_frames: Vec<i32>) -> Result<Option<Self>> {
        if !file.has(GROUP) {
            return Ok(None);
        }
        let name = |item: &str| format!("{GROUP}/{item}");
        let file_pixels = file.dataset(&name("file_pixels"))?.first::<u32>()? as usize;
        let flags = |dataset: h5::Dataset| {
            let values = dataset.read_exactly::<u8>(file_pixels, "pixels")?;
            memory::collect(values.iter().map(|&flag| flag != 0))
        };
        let counted = file.first_of(&[name("counted")])?.map(flags).transpose()?;
        let lines = file.dataset(&name("settings"))?.texts()?;
        let pairs = lines.iter().filter_map(|line| line.split_once('='));
        let settings = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let mut samples = vec![Vec::<KnownFrame>::new(); file_frames.len()];
        for row in file.dataset(&name("frames"))?.read::<f64>()?.chunks_exact(3) {
            let (number, index) = (row[0] as usize, row[1] as usize);
            let is_next = |sample: &&mut Vec<KnownFrame>| {
                index < file_frames[number] as usize
                    && sample.last().is_none_or(|last| last.0 < index)
            };
            let damaged = || error!(File, "dataset {} does not match its files", name("frames"));
            samples.get_mut(number).filter(is_next).ok_or_else(damaged)?.push((index, row[2]));
        }
        Ok(Some(Self { settings, file_frames, file_pixels, counted, samples }))
    }
}
