//! A result as Dragonfly's `output_NNN.h5` and log.

use std::f64::consts::TAU;
use std::fmt::Write;

use ndarray::Array2;

use super::h5;
use super::result::ResultFile;
use crate::data::memory;
use crate::error::{Result, ensure};

/// Gathers Dragonfly's arrays, which have a place for every frame of the photon files, and gives
/// the function that writes them.
pub fn output(result: &ResultFile) -> Result<impl FnOnce(&h5::Writer) -> Result<()>> {
    let origin = result.origin_or_nameless()?;
    let (n_frames, n_classes) = (origin.n_file_frames(), result.n_classes);
    let (n_rotations, n_fixed) = (result.int("n_rotations")?, result.int("options/fixed_classes")?);
    let n_turning = n_classes as i64 - n_fixed.clamp(0, n_classes as i64);
    let is_sound =
        n_rotations > 0 && n_rotations.saturating_mul(n_classes as i64) <= i32::MAX.into();
    ensure!(is_sound, File, "n_rotations is {n_rotations}");
    let step = TAU / (n_rotations as f64 * result.int("options/symmetry")? as f64);
    let (intens, inter_weight) = (result.images("classes")?, result.images("coverage")?);
    // For each rotation, its angle, three zeros and its weight.
    let mut quaternions = memory::zero_array((n_rotations as usize, 5))?;
    for (r, mut row) in quaternions.rows_mut().into_iter().enumerate() {
        (row[0], row[4]) = (r as f64 * step, 1.0 / n_rotations as f64);
    }
    let (classes, occupancy) = (result.labels()?, result.occupancy()?);
    let labelled = || origin.places().enumerate().filter(|&(d, _)| classes[d] >= 0);
    let spread = |name, absent: f64| {
        let (values, mut all) = (result.of_frames(name)?, memory::filled(n_frames, absent)?);
        labelled().for_each(|(d, place)| all[place] = values[d]);
        Ok(all)
    };
    let (angles, scale) = (result.of_frames("angle")?, spread("fluence", 1.0)?);
    let (likelihood, information) =
        (spread("log_likelihood", 0.0)?, spread("mutual_information", 0.0)?);
    let mut orientations = memory::filled(n_frames, -1)?;
    let mut occupancies: Array2<f64> = memory::zero_array((n_frames, n_classes))?;
    for (d, place) in labelled() {
        let class = i64::from(classes[d]);
        let rotation = ((angles[d] / step).round() as i64).rem_euclid(n_rotations);
        orientations[place] = match class < n_turning {
            true => rotation * n_turning + class,
            false => n_turning * n_rotations + class - n_turning,
        } as i32;
        let row = occupancies.row_mut(place).into_iter();
        row.zip(&occupancy[d * n_classes..]).for_each(|(out, &share)| *out = share.into());
    }
    Ok(move |file: &h5::Writer| {
        file.array("intens", intens)?;
        file.array("inter_weight", inter_weight)?;
        file.list("orientations", &orientations)?;
        file.list("likelihood", &likelihood)?;
        file.list("mutual_info", &information)?;
        file.list("scale", &scale)?;
        file.array("occupancies", occupancies.view())?;
        file.array("quaternions", quaternions.view())
    })
}

/// The log: a header, then a row an iteration. Its log-likelihood is a mean over the frames.
pub fn log(result: &ResultFile) -> Result<String> {
    let n_rotations = result.int("n_rotations")?;
    let (n_classes, size, _) = result.images("classes")?.dim();
    let n_active = result.census()?.taking_part.max(1);
    let mean_count =
        result.numbers("frames/photons", result.n_frames)?.iter().sum::<f64>() / n_active as f64;
    let mut log = format!(
        "Classification with the EMC algorithm, by emc2d\n\n\
         Data parameters:\n\tnum_data = {}\n\tmean_count = {mean_count:.6}\n\n\
         System size:\n\tnum_rot = {n_rotations}\n\tsystem_volume = {n_classes} X {size} X {size}\n\n\
         Iter\ttime\trms_change\tinfo_rate\tlog-likelihood\tnum_rot\tbeta\n",
        result.origin_or_nameless()?.n_file_frames()
    );
    let (seconds, change) = (result.history("seconds")?, result.history("model_change")?);
    let (information, likelihood) =
        (result.history("mutual_information")?, result.history("log_likelihood")?);
    for (i, beta) in result.history("beta")?.iter().enumerate() {
        let (number, mean) = (i + 1, likelihood[i] / n_active as f64);
        let _ = writeln!(
            log,
            "{number}\t{:.2}\t{:.4e}\t{:.6}\t{mean:.6e}\t{n_rotations}\t{beta:.6}",
            seconds[i], change[i], information[i]
        );
    }
    Ok(log)
}
