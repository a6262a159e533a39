//! Frames from analytic patterns that have no symmetry, at continuous angles.

use std::f64::consts::TAU;

use emc2d::{Detector, Frames, Plan};
use ndarray::{Array1, Array2, Axis};
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Normal, Poisson};
use rand_pcg::Pcg64;

pub const RADIUS: f64 = 18.0;
pub const ROTATIONS: usize = 60;
pub const ENGINES: [&str; 2] = ["direct", "harmonic"];

fn backend() -> String {
    std::env::var("EMC2D_TEST_BACKEND").unwrap_or("cpu".into())
}

/// Point scatterers with phases of their own, which break Friedel's law. Every pattern has the
/// same envelope, so only its speckle tells it from the others.
struct Pattern(Vec<[f64; 3]>);

impl Pattern {
    fn at(&self, x: f64, y: f64) -> f64 {
        let phases = self.0.iter().map(|[a, b, phase]| (a * x + b * y) / RADIUS + phase);
        let (re, im) =
            phases.fold((0.0, 0.0), |(re, im), phase| (re + phase.cos(), im + phase.sin()));
        (re * re + im * im) * (-2.5 * (x * x + y * y) / (RADIUS * RADIUS)).exp()
    }
}

#[derive(Clone)]
pub struct Recipe {
    /// Frames of each kind.
    pub counts: Vec<usize>,
    pub photons: f64,
    pub background_photons: f64,
    /// Further frames that hold a spot fixed on the detector, and no particle.
    pub junk: usize,
    /// The standard deviation of each frame's beam along x and y.
    pub jitter: f64,
    /// Each fluence is also dimmed by up to so many powers of ten.
    pub decades: f64,
    pub seed: u64,
}

impl Recipe {
    pub fn new(counts: &[usize], photons: f64) -> Self {
        Self {
            counts: counts.to_vec(),
            photons,
            background_photons: 0.0,
            junk: 0,
            jitter: 0.0,
            decades: 0.0,
            seed: 1,
        }
    }
}

pub struct Mixture {
    pub pixels: Vec<(f64, f64)>,
    pub counts: Array2<f64>,
    /// Junk is the kind after the last.
    pub kinds: Vec<usize>,
    pub angles: Vec<f64>,
    pub fluences: Vec<f64>,
    pub shifts: Vec<[f64; 2]>,
    pub signal_photons: f64,
    pub diffuse: Array1<f64>,
    pub streak: Array1<f64>,
}

impl Mixture {
    pub fn new(recipe: &Recipe) -> Self {
        let mut rng = Pcg64::seed_from_u64(recipe.seed);
        let grid = (-18..=18)
            .flat_map(|m| (-18..=18).map(move |n| (f64::from(m) + 0.2, f64::from(n) - 0.4)));
        let pixels: Vec<(f64, f64)> = grid
            .filter(|(x, y)| (2.5..RADIUS).contains(&x.hypot(*y)) && (x - 5.0).abs() > 0.5)
            .collect();
        let image = |total: f64, value: &dyn Fn(f64, f64) -> f64| {
            let image: Array1<f64> = pixels.iter().map(|&(x, y)| value(x, y)).collect();
            &image * (total / image.sum())
        };
        let diffuse = image(0.7 * recipe.background_photons, &|x, y| 1.0 / (30.0 + x * x + y * y));
        let streak =
            image(0.3 * recipe.background_photons, &|x, y| (-(y - 0.6 * x).powi(2) / 2.0).exp());
        let spot = image(recipe.photons, &|x, y| {
            0.02 + (-((x + 9.0).powi(2) + (y - 6.0).powi(2)) / 12.0).exp()
        });

        let mut scatterer = || {
            [rng.random_range(-6.0..6.0), rng.random_range(-6.0..6.0), rng.random_range(0.0..TAU)]
        };
        let patterns: Vec<Pattern> =
            recipe.counts.iter().map(|_| Pattern((0..5).map(|_| scatterer()).collect())).collect();
        let units: Vec<f64> = patterns
            .iter()
            .map(|pattern| pixels.iter().map(|&(x, y)| pattern.at(x, y)).sum())
            .collect();
        let sizes = recipe.counts.iter().chain([&recipe.junk]).enumerate();
        let kinds: Vec<usize> =
            sizes.flat_map(|(kind, &count)| std::iter::repeat_n(kind, count)).collect();
        let angles: Vec<f64> = kinds.iter().map(|_| rng.random_range(0.0..TAU)).collect();
        let mut dimming = Pcg64::seed_from_u64(recipe.seed + 1);
        let mut dimmed =
            |fluence: f64| fluence * 0.1f64.powf(recipe.decades * dimming.random::<f64>());
        let fluences: Vec<f64> = kinds.iter().map(|_| dimmed(rng.random_range(0.3..1.7))).collect();
        let (mut beam, normal) =
            (Pcg64::seed_from_u64(0), Normal::new(0.0, recipe.jitter).unwrap());
        let shifts =
            Vec::from_iter(kinds.iter().map(|_| [(); 2].map(|()| normal.sample(&mut beam))));

        let (mut counts, mut signal_photons) = (Array2::zeros((kinds.len(), pixels.len())), 0.0);
        for (frame, mut counts) in counts.rows_mut().into_iter().enumerate() {
            let (kind, (sin, cos), weight) =
                (kinds[frame], angles[frame].sin_cos(), rng.random_range(0.7..1.3));
            for (i, &(x, y)) in pixels.iter().enumerate() {
                let (x, y) = (x - shifts[frame][0], y - shifts[frame][1]);
                // Some kinds are twice as bright as others.
                let particle = |pattern: &Pattern| {
                    pattern.at(x * cos - y * sin, x * sin + y * cos)
                        * recipe.photons
                        * [0.7, 1.4, 1.0][kind % 3]
                        / units[kind]
                };
                let signal = fluences[frame] * patterns.get(kind).map_or(spot[i], particle);
                signal_photons += signal;
                counts[i] = Poisson::new(1e-9 + signal + weight * (diffuse[i] + streak[i]))
                    .unwrap()
                    .sample(&mut rng);
            }
        }
        Self { pixels, counts, kinds, angles, fluences, shifts, signal_photons, diffuse, streak }
    }

    pub fn frames(&self) -> Frames {
        self.frames_in(0..self.kinds.len())
    }

    pub fn frames_in(&self, range: std::ops::Range<usize>) -> Frames {
        Frames::from_dense(self.counts.slice_axis(Axis(0), range.into())).unwrap()
    }

    /// A plan with the frames and, if there is one, the true background.
    pub fn plan(&self, n_classes: usize, options: &[(&str, &str)]) -> Plan {
        let mut plan = self.without_frames(Plan::new(n_classes, ROTATIONS).unwrap(), options);
        plan.set_frames(self.frames()).unwrap();
        let [named, found] =
            ["engine", "active_engine"].map(|name| plan.get(name).unwrap().to_string());
        println!("the {found} engine runs");
        assert!(named == found || !ENGINES.contains(&named.as_str()), "{found} runs for {named}");
        plan
    }

    pub fn without_frames(&self, mut plan: Plan, options: &[(&str, &str)]) -> Plan {
        plan.set("backend", backend()).unwrap();
        options.iter().for_each(|&(name, value)| plan.set(name, value).unwrap());
        let (x, y): (Vec<f64>, Vec<f64>) = self.pixels.iter().copied().unzip();
        plan.set_detector(Detector::new(&x, &y, None, None).unwrap()).unwrap();
        if self.streak.sum() > 0.0 {
            plan.set_backgrounds((&self.diffuse + &self.streak).view().insert_axis(Axis(0)))
                .unwrap();
        }
        plan
    }

    pub fn members(&self, kind: usize) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.kinds.len()).filter(move |&frame| self.kinds[frame] == kind)
    }

    /// Asserts that each kind has a class of its own, with at least `least` of its frames, and
    /// returns those classes.
    pub fn assert_sorted(&self, plan: &mut Plan, least: f64) -> Vec<usize> {
        self.assert_labelled(&plan.assignments().unwrap().classes, least)
    }

    pub fn assert_labelled(&self, labels: &[i32], least: f64) -> Vec<usize> {
        let mut found = Vec::new();
        for kind in 0..=*self.kinds.last().unwrap() {
            let hits =
                |class: &i32| self.members(kind).filter(|&frame| labels[frame] == *class).count();
            let class = (0..=*labels.iter().max().unwrap()).max_by_key(hits).unwrap();
            let share = hits(&class) as f64 / self.members(kind).count() as f64;
            assert!(share >= least, "kind {kind} has only {share} of its frames in one class");
            assert!(!found.contains(&(class as usize)), "kind {kind} shares class {class}");
            found.push(class as usize);
        }
        found
    }
}

pub fn converged(mut plan: Plan) -> Plan {
    plan.converge(200).unwrap();
    assert_eq!(plan.get_int("converged").unwrap(), 1);
    plan
}

pub fn correlation(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (a, b): (Vec<f64>, Vec<f64>) = pairs.unzip();
    let [a, b] = [a, b].map(Array1::from).map(|values| &values - values.mean().unwrap());
    a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt()
}
