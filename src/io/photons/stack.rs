//! Dense frames in HDF5: which datasets hold them, on which axes, and what their values mean.

use std::ops::RangeInclusive;

use super::counts::Sink;
use super::dense;
use crate::error::{Result, ensure};
use crate::io::geometry::{cxi, nexus};
use crate::io::h5::{File, Kind};
use crate::io::home::{Home, StackShape, groups_of, joined, parent};
use crate::io::series::{Series, split};
use crate::io::settings::InputSettings;
use crate::io::shapes::{AxisNames, FrameLayout, FrameShape, MAX_FRAMES};
use crate::io::{shape_text, units, volume};

pub const ANY_STACK: &str = "dense HDF5 stack";

pub struct Stack {
    /// The datasets and their shapes. Each is opened in its turn, since it may be a file of its own.
    parts: Vec<(String, Vec<usize>)>,
    frame_axes: Vec<usize>,
    /// Whether those axes were stated, so that a detector's size cannot overrule them.
    is_settled: bool,
    is_x_slow: bool,
    format: &'static str,
    /// The values that the file's type and its detector mark as no counts.
    pub bad_values: Vec<RangeInclusive<f64>>,
    /// The greatest value of its narrowest type of integer, its sources' included.
    pub greatest: Option<f64>,
}

impl Stack {
    pub fn open(
        home: &Home,
        pattern: &str,
        format: &'static str,
        settings: &InputSettings,
    ) -> Result<Self> {
        let mut names = home.file.expand(pattern);
        let is_group_a_frame = !names.is_empty() && !home.file.has(pattern);
        ensure!(
            !names.is_empty() || !pattern.contains('%'),
            File,
            "no dataset matches {pattern}, in which % is a placeholder ({})",
            home.file.listing()
        );
        if is_group_a_frame {
            require_groups(&home.file, pattern)?;
        }
        names.resize(names.len().max(1), pattern.to_owned());
        let (mut parts, mut kind) = (Vec::<(String, Vec<usize>)>::new(), Kind::Other);
        let mut source_kinds = Vec::new();
        for name in names {
            // There may be one for each frame, so one like the last is checked only when it is read.
            let is_like_last =
                |shape: &Vec<usize>| parts.last().is_some_and(|last| last.1 == *shape);
            if let Some(shape) = home.file.shape_of(&name).filter(is_like_last) {
                parts.push((name, shape));
                continue;
            }

            let dataset = home.file.dataset(&name)?;
            ensure!(
                dataset.shape().len() + usize::from(is_group_a_frame) >= 2
                    && dataset.kind().is_number(),
                File,
                "dataset {name} ({}) is no stack of frames, which has numbers on two axes or more",
                shape_text(dataset.shape())
            );
            (kind, source_kinds) = (dataset.kind(), dataset.source_kinds());
            parts.push((name, dataset.shape().to_vec()));
        }
        let (name, shape) = &parts[0];
        let names = [name, parent(&home.frames)]
            .map(|object| AxisNames::of(&home.file, object, shape.len()));
        let names = names.into_iter().flatten().find(|names| names.is_x_slow().is_some());
        let is_image = is_group_a_frame || format != ANY_STACK || settings.beam_centre.is_some();
        let frame_axes = match &settings.frame_axes {
            Some(axes) => axes.clone(),
            None => likeliest_axes(home, shape, names.as_ref(), is_image)?,
        };
        let has_modules = names.as_ref().is_some_and(AxisNames::has_modules);
        // A virtual dataset may be wider than its sources, whose marks then reach it as they are.
        let marking = if let [only] = source_kinds[..] { vec![kind, only] } else { vec![kind] };
        Ok(Self {
            is_settled: settings.frame_axes.is_some() || (has_modules && frame_axes.is_empty()),
            is_x_slow: names.and_then(|names| names.is_x_slow()) == Some(true),
            bad_values: bad_values(home, &marking),
            greatest: source_kinds.into_iter().chain([kind]).filter_map(greatest).reduce(f64::min),
            parts,
            frame_axes,
            format,
        })
    }

    /// Takes these axes as those that count frames.
    pub fn lay_out(&mut self, home: &mut Home, axes: Option<Vec<usize>>) -> Result<FrameLayout> {
        self.frame_axes = axes.unwrap_or(std::mem::take(&mut self.frame_axes));
        let (mut n_frames, mut lengths) = (0usize, None);
        for (name, shape) in &self.parts {
            ensure!(
                self.frame_axes.iter().all(|&axis| axis < shape.len()),
                File,
                "dataset {name} is {}, so it has no frame axes {:?}",
                shape_text(shape),
                self.frame_axes
            );
            let (count, own) = split(shape, &self.frame_axes);
            let first = lengths.get_or_insert(own.clone());
            ensure!(
                own == *first,
                File,
                "dataset {name} has frames of {}, but those before it {}",
                shape_text(&own),
                shape_text(first)
            );
            n_frames = n_frames.saturating_add(count);
        }
        let (shape, frame_axes) = (self.parts[0].1.clone(), self.frame_axes.clone());
        home.stack = Some(StackShape { shape, frame_axes, n_frames });
        let frame = FrameShape { lengths: lengths.unwrap_or_default(), is_x_slow: self.is_x_slow };
        Ok(FrameLayout { format: self.format, n_frames, frame, are_counts: false })
    }

    /// The first axis taken the other way, as frames or as part of one, if that gives `n_pixels`.
    pub fn axes_for(&self, n_pixels: usize) -> Option<Vec<usize>> {
        let fits = |axes: &Vec<usize>| {
            let (n_frames, frame) = split(&self.parts[0].1, axes);
            !self.is_settled && volume(&frame) == n_pixels && n_frames <= MAX_FRAMES
        };
        [vec![0], Vec::new()].into_iter().find(fits)
    }

    pub fn stream(&self, file: &File, sink: &mut Sink) -> Result<()> {
        let mut frames = 0..0;
        for (name, shape) in &self.parts {
            frames = frames.end..frames.end + split(shape, &self.frame_axes).0;
            if dense::is_any_picked(sink.picks, frames.clone()) {
                let dataset = file.dataset(name)?.with_marked_holes();
                ensure!(dataset.shape() == shape, File, "dataset {name} changed while it was read");
                sink.counter.has_unwritten |= dataset.has_unwritten_parts()?;
                dense::hdf5(
                    &Series { dataset, axes: self.frame_axes.clone() },
                    frames.start,
                    sink,
                )?;
            }
        }
        Ok(())
    }
}

/// A link that leads nowhere matches no pattern, so its frames would be left out in silence.
fn require_groups(file: &File, pattern: &str) -> Result<()> {
    let groups = pattern.match_indices('/').map(|(end, _)| &pattern[..end]);
    for path in groups.filter(|group| group.contains('%')).flat_map(|group| file.expand(group)) {
        ensure!(
            file.is_group(&path) || file.shape_of(&path).is_some(),
            File,
            "the target of the link {path} is missing or cannot be opened"
        );
    }
    Ok(())
}

/// By the `axes` attribute, or else by the file's positions. `is_image` settles two bare axes.
fn likeliest_axes(
    home: &Home,
    shape: &[usize],
    names: Option<&AxisNames>,
    is_image: bool,
) -> Result<Vec<usize>> {
    if let Some(axes) = names.map(AxisNames::frame_axes) {
        // Of two axes with names of their own, one may yet count modules.
        if axes.len() < 2 || cxi::describes(home, &split(shape, &axes).1)? != Some(false) {
            return Ok(axes);
        }
    }
    let is_one_frame = match cxi::describes(home, shape)? {
        Some(is_whole) => is_whole,
        None => {
            shape.len() <= 2 && is_image || shape.len() == 3 && nexus::frame_rank(home) == Some(3)
        }
    };
    Ok(if is_one_frame { Vec::new() } else { vec![0] })
}

fn greatest(kind: Kind) -> Option<f64> {
    match kind {
        Kind::Unsigned { bytes: bytes @ ..=4 } => Some(((1u64 << (8 * bytes)) - 1) as f64),
        Kind::Signed { bytes: bytes @ 1..=4 } => Some(((1u64 << (8 * bytes - 1)) - 1) as f64),
        _ => None,
    }
}

/// Counting detectors put their type's greatest value in gaps, and NeXus states the valid range.
fn bad_values(home: &Home, kinds: &[Kind]) -> Vec<RangeInclusive<f64>> {
    // In a byte, that value may as well be a count that was clipped.
    let marking = kinds.iter().filter(|kind| matches!(kind, Kind::Unsigned { bytes: 2.. }));
    let mut marks = Vec::from_iter(marking.filter_map(|&kind| greatest(kind)));
    marks.dedup();
    let limit = |name| {
        let limit = home.typical(&home.item(name)?);
        let limit =
            limit.inspect_err(|cause| home.warn(format!("its {name} is not applied: {cause}")));
        // Files hold 0 or less for a limit that is unknown.
        limit.ok()?.filter(|&limit| limit > 0.0)
    };
    let above = limit("saturation_value").map(|most| most.next_up()..=f64::MAX);
    let below = limit("underload_value").map(|least| f64::MIN..=least.next_down());
    marks.into_iter().map(|value| value..=value).chain(above).chain(below).collect()
}

/// Names what the file holds that bears on the counts, and is not applied.
pub fn warn_of_the_rest(home: &Home, settings: &InputSettings) {
    let file = &home.file;
    let depth = |name: &str| joined("", name).split('/').position(|part| part.contains('%'));
    if let Some(depth) = settings.dataset.as_deref().and_then(depth) {
        let group = Vec::from_iter(home.frames.split('/').take(depth + 1)).join("/") + "/";
        let beside = home.nearby(&["mask", "good_pixels", "background"]);
        let mut paths = home.detector.iter().chain(&beside);
        if let Some(path) = paths.find(|path| path.starts_with(&group)) {
            home.warn(format!("{path} serves for the frames of all groups"));
        }
    }

    if settings.photon_value.is_none() {
        let unit = home.unit(&home.frames).filter(|unit| units::is_reading(unit));
        let gain = home.item("counts_per_joule").map(|path| format!("it has {path}"));
        let sign = unit.map(|unit| format!("its frames are in {unit}")).or(gain);
        sign.inspect(|sign| home.warn(units::taken_as_photons(sign)));
    }
    let is_applied = |flag| {
        home.item(flag).is_some_and(|path| home.typical(&path).is_ok_and(|value| value > Some(0.0)))
    };
    let flatfield = home.item("flatfield").filter(|_| !is_applied("flatfield_applied"));
    let table = home
        .item("countrate_correction_lookup_table")
        .filter(|_| !is_applied("countrate_correction_applied"));
    let unless_all = |(name, idle): (&str, f64)| {
        let path = home.nearby(&[name]).filter(|_| !home.entry.is_empty())?;
        // One as large as the frames is not worth reading for this.
        let small = file.dataset(&path).ok().filter(|dataset| dataset.len() <= 1 << 20);
        let values = small.and_then(|dataset| dataset.read::<f64>().ok());
        values.is_none_or(|values| values.iter().any(|&value| value != idle)).then_some(path)
    };
    let changes = [
        ("data_scale_factor", 1.0),
        ("scaling_factor", 1.0),
        ("data_offset", 0.0),
        ("offset", 0.0),
        ("is_fft_shifted", 0.0),
    ];
    let paths =
        [home.item("data_dark"), flatfield, table].into_iter().chain(changes.map(unless_all));
    for path in paths.flatten() {
        home.warn(format!("{path} is not applied; the frames are taken as corrected already"));
    }
    if settings.dataset.is_none() {
        let has_frames = |group: &String| {
            let data = format!("{group}/data");
            file.shape_of(&data).is_some_and(|shape| shape.len() > 1)
                && !file.is_same(&data, &home.frames)
        };
        let entries = groups_of(file, "", "entry");
        // A file with an entry for each image has many, and one tells as much as all.
        let others = entries.iter().take(2).flat_map(|entry| groups_of(file, entry, "data"));
        if let Some(group) = others.into_iter().find(has_frames) {
            home.warn(format!(
                "only {} is read, and not {group}/data; --dataset chooses, with % for any entry or group",
                home.frames
            ));
        }
    }
}
