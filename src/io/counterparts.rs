//! Which frames of two results are the same shots.

use std::path::Path;

use super::result::{FrameOrigin, ResultFile};
use crate::data::geometry::ratio;
use crate::data::memory;
use crate::error::Result;

/// So many frames that two files share decide whether they are one.
const SAMPLE: usize = 128;
/// Under other masks the same shots keep their order of brightness, with at least this correlation.
/// Other runs of one beamtime have less, even if their pulses follow a pattern.
const LEAST_CORRELATION: f64 = 0.5;
/// A correlation counts if it is so many standard deviations from chance.
const SIGNIFICANCE: f64 = 3.0;

/// For each frame of `first`, the same frame in `second`.
pub fn counterparts(first: &ResultFile, second: &ResultFile) -> Result<Vec<Option<usize>>> {
    let [own, other] = [first, second].map(|result| result.snapshot.text("frames_checksum"));
    if own? == other? && first.n_frames == second.n_frames {
        return memory::collect((0..first.n_frames).map(Some));
    }
    let mut found = memory::filled(first.n_frames, None)?;
    let Some((own, other)) = first.origin.as_deref().zip(second.origin.as_deref()) else {
        return Ok(found);
    };
    let is_shared = |name: &&str| {
        let [own, other] = [first, second].map(|result| result.snapshot.items.get(*name));
        own.zip(other).is_some_and(|(own, other)| own.numbers().eq(other.numbers()))
    };
    let counting = ["detector/mask", "options/orient_min_radius", "options/orient_max_radius"];
    let pair = Pair {
        origins: [own, other],
        photons: [first.of_frames("photons")?, second.of_frames("photons")?],
        count_alike: counting.iter().all(is_shared),
    };
    for file in 0..own.files.len() {
        let Some(same) = pair.same_file(file)? else { continue };
        pair.shared([file, same]).for_each(|[frame, at]| found[frame] = Some(at));
    }
    Ok(found)
}

struct Pair<'a> {
    origins: [&'a FrameOrigin; 2],
    photons: [&'a [f64]; 2],
    /// Whether both count a frame's photons on the same pixels, but for the faulty ones.
    count_alike: bool,
}

impl Pair<'_> {
    /// The frames of each result that have the same index in these files of theirs.
    fn shared(&self, files: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
        let ([own, other], theirs) = (self.origins, self.origins[1].frames_of(files[1]));
        own.frames_of(files[0]).filter_map(move |frame| {
            let at = other.source_index[theirs.clone()].binary_search(&own.source_index[frame]);
            Some([frame, theirs.start + at.ok()?])
        })
    }

    /// The second's file that is this one of the first. It has the same path, unless its photons
    /// belie that, or else the same name and photons that bear it out.
    fn same_file(&self, file: usize) -> Result<Option<usize>> {
        let [own, other] = self.origins;
        let (path, mut namesakes) = (Path::new(&own.files[file]), Vec::new());
        let place = path.canonicalize().ok();
        for at in
            (0..other.files.len()).filter(|&at| other.file_frames[at] == own.file_frames[file])
        {
            let theirs = Path::new(&other.files[at]);
            if theirs.file_name() != path.file_name() {
                continue;
            }
            let (their_place, sample) = (theirs.canonicalize().ok(), self.sample([file, at])?);
            let is_equal = !sample.is_empty() && sample.iter().all(|[a, b]| a == b);
            let by_chance = SIGNIFICANCE / (sample.len() as f64).sqrt();
            let correlation = rank_correlation(&sample);
            if theirs == path || (place.is_some() && their_place == place) {
                let can_tell = self.count_alike && by_chance < 1.0;
                if is_equal || !can_tell || correlation > by_chance {
                    return Ok(Some(at));
                }
            } else if is_equal || correlation > by_chance.max(LEAST_CORRELATION) {
                // Of two files that both exist, only a copy is the same.
                namesakes
                    .extend((is_equal || place.is_none() || their_place.is_none()).then_some(at));
            }
        }
        Ok(namesakes.pop().filter(|_| namesakes.is_empty()))
    }

    /// The photons in each result of some frames that these files share, and that are not dark.
    fn sample(&self, files: [usize; 2]) -> Result<Vec<[f64; 2]>> {
        let pairs = self.shared(files).map(|frames| [0, 1].map(|k| self.photons[k][frames[k]]));
        let lit = memory::gather(pairs.filter(|pair| *pair != [0.0; 2]))?;
        Ok(lit.iter().copied().step_by(lit.len().div_ceil(SAMPLE).max(1)).collect())
    }
}

/// Spearman's, which a few flooded frames cannot sway.
fn rank_correlation(pairs: &[[f64; 2]]) -> f64 {
    let [own, other] = [0, 1].map(|k| {
        let mut sorted = Vec::from_iter(pairs.iter().map(|pair| pair[k]));
        sorted.sort_by(f64::total_cmp);
        // Those below less those above is a rank about the middle, in which ties share their place.
        let rank = |pair: &[f64; 2]| {
            let n_above = sorted.len() - sorted.partition_point(|&value| value <= pair[k]);
            sorted.partition_point(|&value| value < pair[k]) as f64 - n_above as f64
        };
        Vec::from_iter(pairs.iter().map(rank))
    });
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    ratio(dot(&own, &other), (dot(&own, &own) * dot(&other, &other)).sqrt())
}
