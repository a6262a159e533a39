//! What each shot hit, and how hard.

use std::f64::consts::{LN_10, TAU};

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;

use super::random::{Stream, about_one, direction, log_uniform, normal};
use super::recipe::Recipe;
use crate::data::memory;
use crate::error::{Result, ensure, error};

/// The standard deviations of the logarithms of fluence and background weight.
const FLUENCE_SPREAD: f64 = 0.4;
const BACKGROUND_SPREAD: f64 = 0.2;
/// A droplet's diameter is within this factor of the particle's.
const DROPLET_RANGE: f64 = 1.6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Blank,
    Single,
    Double,
    Droplet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spoilt {
    No,
    Flash,
    Flood,
}

/// One particle. A discrete class has the first two fields, and the beamtime's particle the others.
#[derive(Clone, Copy)]
pub struct View {
    pub class: usize,
    pub angle: f64,
    pub quaternion: [f64; 4],
    pub size: f64,
}

/// What made one frame.
#[derive(Clone, Copy)]
pub struct Truth {
    pub kind: Kind,
    pub view: View,
    /// The second particle of a double, and the direction in which it lies.
    pub partner: (View, [f64; 3]),
    pub fluence: f64,
    pub background_weight: f64,
    /// From the true beam centre, in voxels.
    pub shift: [f64; 2],
    pub spoilt: Spoilt,
}

pub fn draw(recipe: &Recipe) -> Result<Vec<Truth>> {
    let mishaps = &recipe.mishaps;
    let (impure, spoilt) = (mishaps.doubles + mishaps.droplets, mishaps.flashes + mishaps.floods);
    ensure!(impure <= 1.0, Argument, "--doubles and --droplets add up to more than 1");
    ensure!(spoilt <= 1.0, Argument, "--flashes and --floods add up to more than 1");
    let weight =
        |class: usize| recipe.rarest.powf(class as f64 / (recipe.classes - 1).max(1) as f64);
    let classes = WeightedIndex::new((0..recipe.classes).map(weight))
        .map_err(|cause| error!(Argument, "the classes' weights: {cause}"))?;
    let mut shared = Stream::Shots.of(recipe.seed);
    memory::collect((0..recipe.frames).map(|frame| {
        let own = &mut Stream::Mishaps(frame).of(recipe.seed);
        let turns =
            [&mut shared, own].map(|rng| (rng.sample(&classes), rng.random_range(0.0..TAU)));
        let [mut view, partner] = turns.map(|(class, angle)| {
            let size = recipe.size * about_one(recipe.size_spread, own);
            View { class, angle, quaternion: direction(own), size }
        });
        let mut fluence = about_one(FLUENCE_SPREAD, &mut shared);
        let [blank, impurity, spoiling, in_beam] = own.random::<[f64; 4]>();
        if mishaps.fluence_decades > 0.0 {
            // A particle anywhere in a Gaussian beam is as likely in one decade as in the next.
            let range = LN_10 * mishaps.fluence_decades;
            fluence = (range * in_beam).exp() * range / range.exp_m1();
        }
        let droplet = recipe.size * log_uniform(1.0 / DROPLET_RANGE, DROPLET_RANGE, own);
        let kind = if blank < mishaps.blanks {
            fluence = 0.0;
            Kind::Blank
        } else if impurity < mishaps.droplets {
            view.size = droplet;
            Kind::Droplet
        } else if impurity < impure {
            Kind::Double
        } else {
            Kind::Single
        };
        Truth {
            kind,
            view,
            partner: (partner, direction(own)),
            fluence,
            background_weight: about_one(BACKGROUND_SPREAD, &mut shared),
            shift: [(); 2].map(|()| mishaps.jitter / recipe.pixels_a_voxel * normal(own)),
            spoilt: match spoiling {
                draw if draw < mishaps.flashes => Spoilt::Flash,
                draw if draw < spoilt => Spoilt::Flood,
                _ => Spoilt::No,
            },
        }
    }))
}
