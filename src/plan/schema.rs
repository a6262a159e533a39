//! The table of all that a result file holds and that can be fetched by name. Saving, loading and
//! the joining of ranks follow from it. Its paths and meanings are part of the file format.

use super::choosing::CLASSES;
use super::dataset::{Axis, Dataset, Holds, Loaded, Place, Reader, dataset};
use super::fields::{Field, Number};
use super::parts::Plan;
use crate::backend::Fit;
use crate::cluster::Cluster;
use crate::data::snapshot::Item;
use crate::data::{Pose, memory};
use crate::emc::evidence::soft_counts;
use crate::error::{Result, ensure, error};
use crate::io::result::OCCUPANCY;
use crate::options::OPTIONS;

/// A whole field of a part of the plan.
macro_rules! field {
    ($part:ident $(.$field:ident)*) => {
        Place {
            read: |from| from.give(from.$part()?$(.$field)*.numbers()),
            load: |to, item| Field::from_item(item).map(|value| to.$part$(.$field)* = value),
        }
    };
}

/// One field of every record in a list.
macro_rules! column {
    ($part:ident $(.$list:ident)*, $field:ident) => {
        Place {
            read: |from| from.give(from.$part()?$(.$list)*.iter().map(|record| record.$field)),
            load: |to, item| fill(&mut to.$part$(.$list)*, item, |record, value| record.$field = Number::from_real(value)),
        }
    };
}

/// One field of every frame's fit, and 0 for a frame that has none.
macro_rules! of_fits {
    ($field:ident) => {
        Place {
            read: |from| {
                from.give(from.labels()?.fits.iter().map(|fit| fit.map_or(0.0, |fit| fit.$field)))
            },
            load: |to, item| {
                fill_fits(to, item, |fit, value| fit.$field = Number::from_real(value))
            },
        }
    };
}

/// Values that follow from other datasets, so that loading has no use for them.
const fn derived(read: fn(&Reader) -> Result<Option<Item>>) -> Place {
    Place { read, load: |_, _| Ok(()) }
}

/// The fact whose name is the dataset's path.
const FACT: Place = derived(|from| from.give(from.get_real(from.dataset.path)?.numbers()));

/// Datasets are loaded in this order, and the first that has an axis gives its length.
#[rustfmt::skip]
pub const SCHEMA: &[Dataset] = {
    use Axis::*;
    use Holds::*;
    &[
        dataset("n_classes", &[], Counts, FACT),
        dataset("n_rotations", &[], Counts, FACT),
        dataset("n_frames", &[], Counts, FACT).summed(),
        dataset("iteration", &[], Counts, FACT),
        dataset("converged", &[], Flags, field!(progress.converged)),
        dataset("frames_checksum", &[], Text, CHECKSUM),
        dataset("voxel_size", &[], Amounts, FACT).optional(),
        dataset("choices", &[], Text, CHOICES).optional(),
        dataset("detector/x", &[Pixel], Reals, field!(detector.x))
            .public("pixel_x", "Each pixel's x, as the detector was given or read"),
        dataset("detector/y", &[Pixel], Reals, field!(detector.y))
            .public("pixel_y", "Each pixel's y"),
        dataset("detector/correction", &[Pixel], Reals, field!(detector.correction)),
        dataset("detector/mask", &[Pixel], Counts, field!(detector.mask)),
        dataset("frames/class", &[Frame], Classes, LIKELIEST_CLASS),
        dataset("frames/angle", &[Frame], Reals, BEST_ANGLE),
        dataset("frames/probability", &[Frame], Reals, of_fits!(probability)),

        dataset("classes", &[Class, X, Y], Amounts, Place { read: class_images, ..field!(solution.images) }).set_by(Plan::set_classes)
            .public("classes", "The class images. Setting them skips seeding and annealing"),
        dataset("class/weight", &[Class], Amounts, field!(solution.class_weights)).set_by(Plan::set_class_weights)
            .public("class_weights", "Each class's prior probability; scaled to add up to 1"),
        dataset("class/frozen", &[Class], Flags, field!(solution.frozen)).set_by(Plan::set_frozen)
            .public("frozen", "1 for a class whose image must not change"),
        dataset("backgrounds", &[Background, Pixel], Amounts, field!(solution.backgrounds)).set_by(Plan::set_flat_backgrounds)
            .public("backgrounds", "The background images, in photons for a weight of 1"),
        dataset("frames/fluence", &[Frame], Amounts, Place { read: fluences, ..column!(solution.values.frames, fluence) }).set_by(Plan::set_fluence)
            .public("fluence", "Each frame's fluence"),
        dataset("frames/background_weights", &[Frame, Background], Amounts, Place { read: background_weights, ..field!(solution.values.background_weights) }).set_by(Plan::set_background_weights)
            .public("background_weights", "Each frame's weight for each background"),
        dataset("frames/excluded", &[Frame], Flags, column!(solution.values.frames, excluded)).set_by(Plan::set_excluded)
            .public("excluded", "1 for a frame that must take no part"),
        dataset("frames/hit_probability", &[Frame], Amounts, Place { read: hit_probabilities, ..column!(solution.values.frames, hit) }).optional()
            .public("hit_probability", "The probability that a frame holds a particle"),
        dataset("frames/label", &[Frame], Classes, derived(|from| from.give(from.frame_labels()?.into_iter()))).optional()
            .public("label", "Each frame's class, or -1 for one that is blank, spoilt or takes no part"),
        dataset("detector/faulty", &[Pixel], Flags, Place { read: |from| from.give(from.faulty_pixels()), load: |to, item| Field::from_item(item).map(|faulty| to.calibration.faulty = faulty) }).optional()
            .public("faulty_pixels", "1 for a pixel that was found to lie, and is ignored"),
        dataset("detector/beam_centre", &[Pair], Reals, BEAM_CENTRE).optional()
            .public("beam_centre", "The fitted beam centre, in the detector's x and y; 0 if it was not fitted"),
        dataset("frames/shift", &[Frame, Pair], Reals, SHIFTS).optional()
            .public("shifts", "Where each frame's own beam was, from that centre"),
        dataset("coverage", &[Class, X, Y], Reals, field!(evidence.coverage))
            .public("coverage", "The exposure of each voxel by its class's frames; 0 tells the beamstop from darkness"),
        dataset("class/count", &[Class], Counts, derived(class_counts)).summed()
            .public("class_counts", "The frames that each class is the label of"),
        dataset("class/soft_count", &[Class], Reals, derived(|from| from.give(soft_counts(&*from.labels()?, &from.solution()?.values).numbers()))).summed()
            .public("class_soft_counts", "Each class's probability, summed over the hits"),
        dataset("class/ring_correlation", &[Class, Ring], Reals, field!(evidence.ring_correlation))
            .public("ring_correlation", "Between two half sets of a class's frames, on rings one voxel apart"),
        dataset("class/resolution", &[Class], Reals, field!(evidence.resolution))
            .public("class_resolution", "The greatest radius, in the unit of x and y, at which that correlation reaches 0.5"),
        dataset("class/resolution_nm", &[Class], Amounts, derived(|from| from.give(from.periods_at(&from.evidence()?.resolution).into_iter()))).optional()
            .public("class_resolution_nm", "The period that scatters to that radius; 0 if there is none, or no wavelength and distance"),
        dataset("class/size_nm", &[Class], Amounts, derived(sizes)).optional()
            .public("class_size_nm", "The diameter of the ball that scatters most like the class; 0 if none does, or likewise"),
        dataset("class/duplicate_of", &[Class], Classes, field!(evidence.duplicate_of))
            .public("class_duplicate_of", "A larger class that differs from this one only by noise and an angle, or -1"),
        dataset("class/empty", &[Class], Flags, field!(evidence.empty))
            .public("class_empty", "1 for a class that holds under two frames"),
        dataset(OCCUPANCY, &[Frame, Class], Probabilities, field!(labels.occupancy))
            .public("occupancy", "Each class's probability for each frame"),
        dataset("frames/photons", &[Frame], Amounts, field!(photons))
            .public("photons", "Each frame's photons on pixels that orient"),
        dataset("frames/log_likelihood", &[Frame], Reals, of_fits!(log_likelihood))
            .public("frame_log_likelihood", "Each frame's log-likelihood, without the log K! term"),
        dataset("frames/mutual_information", &[Frame], Reals, of_fits!(mutual_information))
            .public("frame_mutual_information", "How much each frame says about its state, in nats"),
        dataset("frames/misfit", &[Frame], Reals, field!(evidence.misfit))
            .public("misfit", "How much worse than by chance each frame fits its state, in standard deviations"),
        dataset("frames/model_error", &[Frame], Amounts, Place { read: model_errors, ..field!(evidence.model_error) }).optional()
            .public("model_error", "How far each frame departs from its class beyond noise, as a share of its signal"),
        dataset("frames/outlier", &[Frame], Flags, field!(evidence.outlier))
            .public("outlier", "1 for a spoilt frame, or a hit whose model error is significant and stands far above the rest"),
        dataset("history/log_likelihood", &[Iteration], Reals, column!(history, log_likelihood))
            .public("history_log_likelihood", "The sum over frames, as each iteration scored them"),
        dataset("history/mutual_information", &[Iteration], Reals, column!(history, mutual_information))
            .public("history_mutual_information", "The mean over frames"),
        dataset("history/model_change", &[Iteration], Reals, column!(history, model_change))
            .public("history_model_change", "The rms change of the classes, over their rms value"),
        dataset("history/changed_share", &[Iteration], Reals, column!(history, changed_share))
            .public("history_changed_share", "The share of frames that changed class"),
        dataset("history/beta", &[Iteration], Reals, column!(history, beta))
            .public("history_beta", "The mean over frames"),
        dataset("history/moves", &[Iteration], Counts, column!(history, moves))
            .public("history_moves", "Classes replaced by a split and a merge"),
        dataset("history/seconds", &[Iteration], Reals, column!(history, seconds))
            .public("history_seconds", "Wall time"),
        dataset("", &[Stage], Reals, derived(|from| from.give(from.timers.stages.into_iter())))
            .public("stage_seconds", "Iterations' time in: expand, transform frames, score, normalise, accumulate, compress, all else"),

        dataset("search/classes_given", &[], Flags, field!(progress.formed)),
        dataset("search/counts_classes", &[], Flags, field!(progress.counts_classes)).optional(),
        dataset("search/annealing_step", &[], Counts, field!(progress.annealing_step)),
        dataset("search/is_detailed", &[], Flags, field!(progress.is_detailed)).optional(),
        dataset("search/steps", &[], Counts, field!(progress.steps)).optional(),
        dataset("search/since_round", &[], Counts, field!(progress.since_round)),
        dataset("search/rounds", &[], Counts, field!(progress.rounds)),
        dataset("search/idle_rounds", &[], Counts, field!(progress.idle_rounds)),
        dataset("search/quiet", &[], Counts, field!(progress.quiet)),
        dataset("search/best_log_likelihood", &[], Reals, BEST_LOG_LIKELIHOOD).optional(),
        dataset(OPTIONS_GIVEN, &[], Text, derived(options_given)),
        dataset("search/state", &[Frame], States, LAST_STATE),
        dataset("search/fluence_known", &[Frame], Flags, column!(solution.values.frames, fluence_known)),
        dataset("search/background_known", &[Frame], Flags, column!(solution.values.frames, background_known)),
        dataset("search/spoilt", &[Frame], Flags, column!(solution.values.frames, spoilt)).optional(),
        dataset("search/screened", &[Frame], Flags, column!(solution.values.frames, screened)).optional(),
        dataset("search/misfit", &[Frame], Reals, column!(solution.values.frames, misfit)).optional(),
        dataset("search/idle_weights", &[Idle], Amounts, IDLE_WEIGHTS).optional(),
    ]
};

pub const OPTIONS_GIVEN: &str = "search/options_given";

/// The datasets that can be fetched by name.
pub fn arrays() -> impl Iterator<Item = &'static Dataset> {
    SCHEMA.iter().filter(|dataset| !dataset.name.is_empty())
}

fn fill<T>(records: &mut [T], item: &Item, put: impl Fn(&mut T, f64)) -> Result<()> {
    records.iter_mut().zip(item.numbers()).for_each(|(record, value)| put(record, value));
    Ok(())
}

fn fill_fits(to: &mut Loaded, item: &Item, put: impl Fn(&mut Fit, f64)) -> Result<()> {
    fill(&mut to.labels.fits, item, |fit, value| fit.iter_mut().for_each(|fit| put(fit, value)))
}

const CHECKSUM: Place = Place {
    read: |from| {
        let checksum = from.frames_checksum(from.joint.map_or(&Cluster::ALONE, |joint| joint.0));
        Ok(Some(Item::Text(checksum?)))
    },
    load: |to, item| {
        let text = if let Item::Text(text) = item { text.as_str() } else { "" };
        let checksum = u64::from_str_radix(text, 16).map_err(|cause| error!(File, "{cause}"));
        checksum.map(|checksum| to.frames_checksum = checksum)
    },
};

const CHOICES: Place = Place {
    read: |from| Ok(Some(from.choices()).filter(|text| !text.is_empty()).map(Item::Text)),
    load: |to, item| {
        let text = if let Item::Text(text) = item { text.as_str() } else { "" };
        let settled = text.lines().filter(|line| !line.starts_with(CLASSES));
        to.choices = settled.flat_map(|line| [line, "\n"]).collect();
        Ok(())
    },
};

const LIKELIEST_CLASS: Place = Place {
    read: |from| from.give(from.assigned()?.classes.into_iter()),
    load: |to, item| {
        let fit = |class| {
            Option::from_real(class)
                .map(|class| Fit { pose: Pose::new(class, 0), ..Fit::default() })
        };
        memory::collect(item.numbers().map(fit)).map(|fits| to.labels.fits = fits)
    },
};

const BEST_ANGLE: Place = Place {
    read: |from| from.give(from.assigned()?.angles.into_iter()),
    load: |to, item| {
        let (step, n_rotations) = (to.angle_step, to.space.n_rotations);
        fill_fits(to, item, |fit, angle| {
            fit.pose = Pose::new(fit.pose.class(), (angle / step).round() as usize % n_rotations);
        })
    },
};

const LAST_STATE: Place = Place {
    read: |from| {
        let (frames, space) = (from.solution()?.values.frames.iter(), from.space());
        from.give(frames.map(|frame| frame.pose.map(|pose| space.state_of(pose))))
    },
    load: |to, item| {
        let pose = |state| Option::from_real(state).map(|state| to.space.pose(state));
        fill(&mut to.solution.values.frames, item, |frame, state| frame.pose = pose(state))
    },
};

const BEAM_CENTRE: Place = Place {
    read: |from| from.give(from.run.calibration.centre.into_iter()),
    load: |to, item| finite(item).map(|centre| to.calibration.centre = [centre[0], centre[1]]),
};

const SHIFTS: Place = Place {
    read: |from| {
        let frames = from.solution()?.values.frames.iter();
        from.give(memory::collect(frames.map(|frame| frame.shift))?.as_flattened().iter().copied())
    },
    load: |to, item| {
        let (shifts, frames) = (finite(item)?, to.solution.values.frames.iter_mut());
        frames
            .zip(shifts.chunks(2))
            .for_each(|(frame, pair)| frame.shift = [0, 1].map(|n| pair[n] as f32));
        Ok(())
    },
};

fn finite(item: &Item) -> Result<Vec<f64>> {
    ensure!(item.numbers().all(|value| (value as f32).is_finite()), File, "it is not finite");
    Vec::from_item(item)
}

const BEST_LOG_LIKELIHOOD: Place = Place {
    read: |from| Ok(from.run.progress.best_log_likelihood.map(Item::Real)),
    load: |to, item| f64::from_item(item).map(|best| to.progress.best_log_likelihood = Some(best)),
};

/// The public arrays have 0 for a frame that takes no part, but a later change may bring it in.
const IDLE_WEIGHTS: Place = Place {
    read: |from| {
        let (values, mut weights) = (&from.solution()?.values, Vec::new());
        for frame in from.idle_frames()? {
            memory::reserve(&mut weights, 1 + from.n_backgrounds())?;
            weights.push(values.frames[frame].fluence);
            weights.extend(&values.background_weights[frame]);
        }
        from.give(weights.into_iter())
    },
    load: |to, item| {
        let (values, mut weights) = (&mut to.solution.values, item.numbers());
        for (index, frame) in values.frames.iter_mut().enumerate() {
            if !frame.takes_part(to.photons[index]) {
                let own = &mut values.background_weights[index];
                ensure!(weights.len() > own.len(), File, "it is too short");
                let slots = std::iter::once(&mut frame.fluence).chain(own);
                slots.zip(&mut weights).for_each(|(slot, weight)| *slot = weight);
            }
        }
        ensure!(weights.len() == 0, File, "it is too long");
        Ok(())
    },
};

fn class_images(from: &Reader) -> Result<Option<Item>> {
    from.require_classes()?;
    from.give(from.solution()?.images.numbers())
}

fn fluences(from: &Reader) -> Result<Option<Item>> {
    let frames = from.solution()?.values.frames.iter().zip(from.taking_part()?);
    from.give(frames.map(|(frame, active)| if active { frame.fluence } else { 0.0 }))
}

fn hit_probabilities(from: &Reader) -> Result<Option<Item>> {
    let frames = from.solution()?.values.frames.iter().zip(from.taking_part()?);
    from.give(frames.map(|(frame, active)| if active { frame.hit } else { 0.0 }))
}

fn background_weights(from: &Reader) -> Result<Option<Item>> {
    let mut weights = from.solution()?.values.background_weights.duplicate()?;
    if weights.width() > 0 {
        from.idle_frames()?.for_each(|frame| weights[frame].fill(0.0));
    }
    from.give(weights.numbers())
}

fn model_errors(from: &Reader) -> Result<Option<Item>> {
    let errors = &from.evidence()?.model_error;
    if errors.len() == from.n_frames() {
        return from.give(errors.numbers());
    }
    let is_saving = from.joint.is_some();
    ensure!(is_saving, State, "the result file has no model_error: give the plan its frames first");
    Ok(None)
}

fn sizes(from: &Reader) -> Result<Option<Item>> {
    let evidence = from.evidence()?;
    let widths = match from.optics().scale() {
        Some(_) => from.widths_by(&evidence)?,
        None => vec![0.0; from.n_classes()],
    };
    from.give(from.sizes_of(&widths).into_iter())
}

fn class_counts(from: &Reader) -> Result<Option<Item>> {
    let mut counts = vec![0; from.n_classes()];
    let classes = from.frame_labels()?.into_iter().flat_map(usize::try_from);
    classes.for_each(|class| counts[class] += 1);
    from.give(counts.into_iter())
}

fn options_given(from: &Reader) -> Result<Option<Item>> {
    let given = OPTIONS.iter().map(|spec| spec.name).filter(|name| from.options.is_given(name));
    Ok(Some(Item::Text(given.collect::<Vec<_>>().join(" "))))
}
