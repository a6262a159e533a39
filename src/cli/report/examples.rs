//! Each class's best, median and worst frame, beside the counts that the model expects of it.

use std::path::PathBuf;

use indicatif::HumanCount;

use super::raster::{MAX_DOTS, Raster, levels};
use crate::error::Result;
use crate::io::picture::LogScale;
use crate::io::result::ResultFile;
use crate::plan::Plan;

/// The dots of all these pictures together.
const DOTS: usize = 4_000_000;
const RANKS: [&str; 3] = ["Best", "Median", "Worst"];

/// The array that says how badly a frame fits, and its name in words. Files of 0.1.0 lack the first.
pub fn measure(result: &ResultFile) -> (&'static str, &'static str) {
    match result.has("frames/model_error") {
        true => ("model_error", "Model error"),
        false => ("misfit", "Misfit"),
    }
}

/// Of the brighter half, since the error of a dim frame is mostly noise. A frame comes only once.
fn picked(members: &[usize], photons: &[f64], errors: &[f64]) -> Vec<(&'static str, usize)> {
    let mut frames = members.to_vec();
    frames.sort_by(|&a, &b| photons[b].total_cmp(&photons[a]));
    frames.truncate(members.len().div_ceil(2).max(RANKS.len()));
    frames.sort_by(|&a, &b| errors[a].total_cmp(&errors[b]));
    match frames[..] {
        [] => Vec::new(),
        [only] => vec![(RANKS[0], only)],
        [best, worst] => vec![(RANKS[0], best), (RANKS[2], worst)],
        [best, .., worst] => {
            RANKS.into_iter().zip([best, frames[frames.len() / 2], worst]).collect()
        }
    }
}

/// For each class, with these `members`, the items of a JSON list.
pub fn examples(
    result: &ResultFile,
    plan: &mut Plan,
    members: &[Vec<usize>],
    moved: &[PathBuf],
) -> Result<Vec<String>> {
    let (name, title) = measure(result);
    let (photons, errors) =
        (result.numbers("frames/photons", result.n_frames)?, result.of_frames(name)?);
    let picks = Vec::from_iter(members.iter().map(|members| picked(members, &photons, errors)));
    let mut wanted = Vec::from_iter(picks.iter().flatten().map(|&(_, frame)| frame));
    wanted.sort_unstable();
    let (frames, origin) = (plan.read_again(&wanted, moved)?.frames, result.origin_or_nameless()?);
    let most_dots = (DOTS / (2 * wanted.len()).max(1)).isqrt().min(MAX_DOTS);
    let raster = Raster::new(&plan.detector_in_use()?, most_dots)?;
    let mut example = |&(rank, frame): &(&str, usize)| {
        let lit = frames.frame(wanted.partition_point(|&other| other < frame));
        let found = raster.means(lit.map(|lit| (lit.pixel as usize, lit.count.into())));
        let expected = raster.means(plan.expected_counts(frame)?.into_iter().enumerate());
        let scale = LogScale::spanning(expected.iter().chain(&found));
        let [found, expected] = [found, expected].map(|means| levels(means.view(), scale));
        Ok(format!(
            r#"{{"caption":"{rank}\n{title} {:.2}\n{} photons\nFrame {}","file":{},"pictures":[{found},{expected}]}}"#,
            errors[frame],
            HumanCount(photons[frame] as u64),
            origin.source_index[frame],
            origin.source_file[frame]
        ))
    };
    let list =
        |picks: &Vec<_>| Ok(picks.iter().map(&mut example).collect::<Result<Vec<_>>>()?.join(","));
    picks.iter().map(list).collect()
}
