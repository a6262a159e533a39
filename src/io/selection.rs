//! Lists of frames: Dragonfly's blacklist, CSV, and a photon file of just those frames.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::photons::{Counter, PhotonFile};
use super::result::{FrameOrigin, ResultFile};
use super::settings::InputSettings;
use super::{in_file, text};
use crate::data::{Frames, memory};
use crate::error::{Result, ensure, error};

/// 1 for each frame that is excluded.
pub fn read_blacklist(path: &Path, n_frames: Option<usize>) -> Result<Vec<f64>> {
    in_file(path, || {
        let excluded = parse_blacklist(&text::read(path)?)?;
        let (found, n_frames) = (excluded.len(), n_frames.unwrap_or(excluded.len()));
        ensure!(
            found == n_frames,
            File,
            "it has {found} entries, but the photon files have {n_frames} frames"
        );
        Ok(excluded)
    })
}

pub fn parse_blacklist(text: &str) -> Result<Vec<f64>> {
    let mut excluded = Vec::new();
    for (number, line) in text::lines(text, &['#', ';', '%', '!']) {
        for word in text::fields(line) {
            let excludes = text::switch(word).ok_or_else(|| {
                error!(File, "line {number}: a blacklist holds 0 or 1, not {}", text::quoted(word))
            })?;
            memory::push(&mut excluded, f64::from(excludes))?;
        }
    }
    Ok(excluded)
}

/// Some of a result's frames.
pub struct Selection<'a> {
    origin: FrameOrigin,
    classes: &'a [i32],
    /// Probability, angle and fluence.
    columns: [&'a [f64]; 3],
    /// Ascending.
    pub frames: Vec<usize>,
}

impl<'a> Selection<'a> {
    /// The frames whose label is one of `chosen`, and has at least `min_probability`.
    pub fn new(result: &'a ResultFile, chosen: &[bool], min_probability: f64) -> Result<Self> {
        let classes = result.labels()?;
        let column = |name| result.of_frames(name);
        let columns = [column("probability")?, column("angle")?, column("fluence")?];
        let is_chosen = |d: &usize| chosen.get(classes[*d] as usize) == Some(&true);
        let is_likely = |d: &usize| columns[0][*d] >= min_probability;
        let frames = (0..result.n_frames).filter(is_chosen).filter(is_likely).collect();
        Ok(Self { origin: result.origin_or_nameless()?, classes, columns, frames })
    }

    pub fn write_csv(&self, out: &mut dyn Write) -> std::io::Result<()> {
        // A spreadsheet would run a cell that starts like a formula.
        let inert = |name: &String| match name.starts_with(['=', '+', '-', '@', '\t', '\r']) {
            true => format!("./{name}"),
            false => name.clone(),
        };
        let cell = |name: String| match name.contains([',', '"', '\r', '\n']) {
            true => format!("\"{}\"", name.replace('"', "\"\"")),
            false => name,
        };
        let files: Vec<_> = self.origin.files.iter().map(inert).map(cell).collect();
        writeln!(out, "frame,file,index,class,probability,angle,fluence")?;
        self.frames.iter().try_for_each(|&d| {
            let [probability, angle, fluence] = self.columns.map(|column| column[d]);
            let (index, class) = (self.origin.source_index[d], self.classes[d]);
            let file = &files[self.origin.source_file[d] as usize];
            writeln!(out, "{d},{file},{index},{class},{probability:.6},{angle:.6},{fluence:.6}")
        })
    }

    /// A mark for each frame of the input files, the filtered ones included.
    pub fn marks(&self) -> Result<Vec<bool>> {
        let places = memory::collect(self.origin.places())?;
        let mut marks = memory::zeros(self.origin.n_file_frames())?;
        self.frames.iter().for_each(|&frame| marks[places[frame]] = true);
        Ok(marks)
    }

    /// Reads the frames again from their files, unmasked and unbinned. `moved` gives new paths.
    pub fn read_photons(&self, moved: &[PathBuf]) -> Result<Frames> {
        let origin = &self.origin;
        ensure!(
            origin.file_pixels > 0,
            State,
            "the result's frames came from no file, so there are no photons to copy"
        );
        let (n_moved, n_files) = (moved.len(), origin.files.len());
        let is_matched = n_moved == 0 || n_moved == n_files;
        ensure!(is_matched, Argument, "the run had {n_files} photon files, not {n_moved}");
        let mut settings = InputSettings::default();
        origin.settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        // The result says which frames were picked.
        settings.filter = None;
        let mut frames = Frames::empty(origin.file_pixels)?;
        let mut counter =
            Counter::of_every_pixel(origin.file_pixels, settings.photon_value)?.lenient();
        let marks = self.marks()?;
        let mut rest = &marks[..];
        for (number, (name, &n_frames)) in origin.files.iter().zip(&origin.file_frames).enumerate()
        {
            let picks;
            (picks, rest) = rest.split_at(n_frames as usize);
            if !picks.contains(&true) {
                continue;
            }
            let path = moved.get(number).map_or(Path::new(name), PathBuf::as_path);
            ensure!(
                path.exists(),
                File,
                "{}: the file is missing; give its new place with --photons",
                path.display()
            );
            let mut file = PhotonFile::open(path, &settings)?;
            file.expect_pixels(origin.file_pixels, "the run's detector")?;
            let found = file.layout.n_frames;
            ensure!(
                found == picks.len(),
                File,
                "{}: it has {found} frames, but had {n_frames} in the run",
                path.display()
            );
            file.stream(Some(picks), &mut counter, |lit| {
                frames.push_sparse(lit.iter().map(|lit| (lit.pixel.into(), lit.count.into())))
            })?;
        }
        Ok(frames)
    }
}

/// Dragonfly's form: 0 keeps a frame.
pub fn write_blacklist(marks: &[bool], out: &mut dyn Write) -> std::io::Result<()> {
    marks.iter().try_for_each(|&kept| out.write_all(if kept { b"0\n" } else { b"1\n" }))
}
