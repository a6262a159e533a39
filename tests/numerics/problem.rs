//! Small random problems, and plans that hold them.

use std::f64::consts::TAU;

use emc2d::{Detector, ErrorKind, Frames, Plan};
use ndarray::{Array1, Array2, Array3, Axis, Dimension, Slice};
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Poisson};
use rand_pcg::Pcg64;

use crate::oracle::{Experiment, Model};

pub type Options<'a> = [(&'a str, &'a str)];

/// Options under which `auto` is plain expectation-maximisation.
pub const PLAIN_EM: [(&str, &str); 3] =
    [("engine", "direct"), ("prior", "0"), ("split_merge", "0")];

/// The backend under test.
pub fn backend() -> String {
    std::env::var("EMC2D_TEST_BACKEND").unwrap_or("cpu".into())
}

/// Not 1, so that a position which is left in the detector's unit shows.
pub const VOXEL_SIZE: f64 = 0.4;

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub frames: usize,
    pub pixels: usize,
    pub classes: usize,
    pub rotations: usize,
    pub size: usize,
    pub backgrounds: usize,
    pub symmetry: usize,
    pub fixed_classes: usize,
    /// The mean signal photons in a pixel.
    pub brightness: f64,
    /// Whether there are pixels of mask 1 and 2, and pixels beyond the grid.
    pub masks: bool,
    /// Whether frame 1 is empty, frame 2 is a blank shot, and frame 3 is lit only on mask 1.
    pub odd_frames: bool,
    /// Whether a patch of each class, and all of the last of several backgrounds, is 0.
    pub zeros: bool,
    pub seed: u64,
}

pub const SMALL: Recipe = Recipe {
    frames: 30,
    pixels: 211,
    classes: 3,
    rotations: 5,
    size: 11,
    backgrounds: 0,
    symmetry: 1,
    fixed_classes: 0,
    brightness: 0.5,
    masks: true,
    odd_frames: true,
    zeros: false,
    seed: 1,
};

/// Sizes either side of the kernels' vectors, tiles of states and blocks of pixels.
pub fn awkward() -> impl Iterator<Item = Recipe> {
    let shapes = [
        Recipe {
            frames: 1,
            pixels: 1,
            classes: 1,
            rotations: 1,
            size: 7,
            brightness: 20.0,
            masks: false,
            odd_frames: false,
            ..SMALL
        },
        Recipe { frames: 1, classes: 2, rotations: 8, odd_frames: false, ..SMALL },
        Recipe { frames: 9, pixels: 1023, classes: 1, rotations: 17, size: 16, ..SMALL },
        Recipe { frames: 70, pixels: 97, classes: 17, rotations: 1, brightness: 4.0, ..SMALL },
        Recipe {
            frames: 11,
            pixels: 1025,
            classes: 5,
            rotations: 13,
            size: 21,
            masks: false,
            brightness: 0.1,
            ..SMALL
        },
        Recipe {
            frames: 7,
            pixels: 2100,
            classes: 2,
            rotations: 3,
            size: 24,
            brightness: 30.0,
            ..SMALL
        },
        Recipe { frames: 13, pixels: 150, classes: 3, rotations: 43, zeros: true, ..SMALL },
        Recipe { frames: 5, pixels: 8200, classes: 1, rotations: 2, brightness: 0.01, ..SMALL },
    ];
    let recipes = shapes
        .into_iter()
        .flat_map(|shape| [0, 1, 3].map(|backgrounds| Recipe { backgrounds, ..shape }));
    recipes.zip(1..).map(|(recipe, seed)| Recipe { seed, ..recipe })
}

/// Frames, and the model from which they were drawn.
#[derive(Clone)]
pub struct Problem {
    pub experiment: Experiment,
    pub model: Model,
}

impl Recipe {
    pub fn make(self) -> Problem {
        let rng = &mut Pcg64::seed_from_u64(self.seed);
        let mut problem = Problem { experiment: self.dark_experiment(rng), model: self.model(rng) };
        problem.draw_counts(self.seed);
        if self.odd_frames {
            let (experiment, model) = (&mut problem.experiment, &problem.model);
            let background = model.background(2);
            for (i, &mask) in experiment.mask.iter().enumerate() {
                experiment.counts[[1, i]] = 0.0;
                experiment.counts[[2, i]] = poisson(background[i], rng);
                experiment.counts[[3, i]] = f64::from(mask);
            }
        }
        problem
    }

    fn dark_experiment(&self, rng: &mut Pcg64) -> Experiment {
        let reach = (self.size - 1 - self.size / 2) as f64 * if self.masks { 1.05 } else { 0.999 };
        let mut place = |pixel: usize| {
            // Pixel 0 is far out, so that even a detector of one pixel spans the grid.
            let radius = reach * if pixel == 0 { 0.9 } else { rng.random::<f64>().sqrt() };
            let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
            (VOXEL_SIZE * radius * cos, VOXEL_SIZE * radius * sin)
        };
        let (x, y) = (0..self.pixels).map(&mut place).unzip();
        let masks: &[u8] = if self.masks { &[0, 0, 0, 0, 0, 0, 0, 1, 2] } else { &[0] };
        Experiment {
            x,
            y,
            correction: (0..self.pixels).map(|_| rng.random_range(0.6..1.4)).collect(),
            mask: (0..self.pixels).map(|_| masks[rng.random_range(0..masks.len())]).collect(),
            counts: Array2::zeros((self.frames, self.pixels)),
            voxel_size: VOXEL_SIZE,
            size: self.size,
            rotations: self.rotations,
            symmetry: self.symmetry,
            rotating_classes: self.classes - self.fixed_classes,
        }
    }

    fn model(&self, rng: &mut Pcg64) -> Model {
        let mut around = |mean: f64| mean * rng.random_range(0.2..1.8);
        let (size, background) = (self.size, 0.3 * self.brightness);
        let mut model = Model {
            classes: Array3::from_shape_simple_fn((self.classes, size, size), || {
                around(self.brightness)
            }),
            class_weights: Array1::from_elem(self.classes, 1.0 / self.classes as f64),
            fluence: Array1::from_shape_simple_fn(self.frames, || around(1.0)),
            backgrounds: Array2::from_shape_simple_fn((self.backgrounds, self.pixels), || {
                around(background)
            }),
            background_weights: Array2::from_shape_simple_fn(
                (self.frames, self.backgrounds),
                || around(1.0),
            ),
        };
        if self.zeros {
            model.classes.slice_axis_mut(Axis(1), Slice::from(..size / 4)).fill(0.0);
            if self.backgrounds > 1 {
                model.backgrounds.row_mut(self.backgrounds - 1).fill(0.0);
            }
        }
        model
    }
}

fn poisson(mean: f64, rng: &mut Pcg64) -> f64 {
    Poisson::new(mean).map_or(0.0, |poisson| poisson.sample(rng))
}

impl Problem {
    /// Draws each frame from a random state of the model. Pixels that are not used are left hot.
    pub fn draw_counts(&mut self, seed: u64) {
        let rng = &mut Pcg64::seed_from_u64(!seed);
        let tomograms = self.experiment.tomograms(&self.model.classes);
        let (n_classes, n_rotations, _) = tomograms.dim();
        for d in 0..self.experiment.counts.nrows() {
            let state = (rng.random_range(0..n_classes), rng.random_range(0..n_rotations));
            for (i, mean) in self.model.expected(&tomograms, d, state).into_iter().enumerate() {
                let count = if self.experiment.uses(i) { poisson(mean, rng) } else { 1000.0 };
                self.experiment.counts[[d, i]] = count;
            }
        }
    }

    pub fn detector(&self) -> Detector {
        let Experiment { x, y, correction, mask, .. } = &self.experiment;
        Detector::new(x, y, Some(correction), Some(mask)).unwrap()
    }

    pub fn frames(&self) -> Frames {
        Frames::from_dense(self.experiment.counts.view()).unwrap()
    }

    /// A plan with the detector, frames and backgrounds, which must find the rest.
    pub fn unstarted_plan(&self, options: &Options) -> Plan {
        let (experiment, n_classes) = (&self.experiment, self.model.class_weights.len());
        let mut plan = Plan::new(n_classes, experiment.rotations).unwrap();
        plan.set("voxel_size", experiment.voxel_size).unwrap();
        plan.set("model_size", experiment.size as i64).unwrap();
        plan.set("symmetry", experiment.symmetry as i64).unwrap();
        plan.set("fixed_classes", (n_classes - experiment.rotating_classes) as i64).unwrap();
        for (name, value) in
            [("backend", backend().as_str()), ("threads", "2")].iter().chain(options)
        {
            plan.set(name, *value).unwrap();
        }
        plan.set_detector(self.detector()).unwrap();
        plan.set_frames(self.frames()).unwrap();
        plan.set_backgrounds(self.model.backgrounds.view()).unwrap();
        if let Some((_, engine)) = options.iter().rfind(|option| option.0 == "engine") {
            assert_eq!(plan.get("active_engine").unwrap().to_string(), *engine);
        }
        plan
    }

    /// A plan that holds the whole model.
    pub fn plan(&self, options: &Options) -> Plan {
        let mut plan = self.unstarted_plan(options);
        put(&mut plan, "classes", &self.model.classes);
        put(&mut plan, "class_weights", &self.model.class_weights);
        put(&mut plan, "fluence", &self.model.fluence);
        put(&mut plan, "background_weights", &self.model.background_weights);
        plan
    }

    /// Such a plan on each SIMD level of this machine, both on one thread, and on three with next
    /// to no memory. Each comes with its name. On a device, that leaves a frame or two in a chunk and
    /// one tile in a slab.
    pub fn plans(&self, options: &Options) -> Vec<(String, Plan)> {
        let mut plans = Vec::new();
        let on_cpu = backend() == "cpu";
        for level in if on_cpu { simd_levels() } else { vec!["auto"] } {
            for (threads, memory_limit) in
                [("1", "0"), ("3", if on_cpu { "6000" } else { "100000" })]
            {
                let setup = [("simd", level), ("threads", threads), ("memory_limit", memory_limit)];
                plans.push((format!("{setup:?}"), self.plan(&[options, &setup].concat())));
            }
        }
        plans
    }
}

pub fn put<D: Dimension>(plan: &mut Plan, name: &str, values: &ndarray::Array<f64, D>) {
    plan.set_array(name, values.view().into_dyn()).unwrap();
}

pub fn fetch<D: Dimension>(plan: &mut Plan, name: &str) -> ndarray::Array<f64, D> {
    plan.array(name).unwrap().into_dimensionality().unwrap()
}

pub fn current_model(plan: &mut Plan) -> Model {
    Model {
        classes: fetch(plan, "classes"),
        class_weights: fetch(plan, "class_weights"),
        fluence: fetch(plan, "fluence"),
        backgrounds: fetch(plan, "backgrounds"),
        background_weights: fetch(plan, "background_weights"),
    }
}

/// Asks the processor and not the library, so that a level which is wrongly refused fails a test.
fn simd_levels() -> Vec<&'static str> {
    let levels = [
        ("portable", true),
        ("neon", cfg!(target_arch = "aarch64")),
        #[cfg(target_arch = "x86_64")]
        ("avx2", is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
        #[cfg(target_arch = "x86_64")]
        ("avx512", is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl")),
    ];
    levels.into_iter().filter_map(|(level, present)| present.then_some(level)).collect()
}

#[test]
fn the_simd_level_asked_for_is_used_or_refused() {
    let problem = SMALL.make();
    for level in ["portable", "neon", "avx2", "avx512"] {
        let mut plan = problem.plan(&[]);
        let outcome = plan.set("simd", level).and_then(|()| plan.iterate(1));
        if simd_levels().contains(&level) {
            outcome.unwrap();
            assert_eq!(plan.get("active_simd").unwrap().to_string(), level);
        } else {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Unsupported);
        }
    }
}
