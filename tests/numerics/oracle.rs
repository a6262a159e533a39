//! The model and its likelihood, in float64 and without a thought for speed.
//!
//! Indices: `d` frame, `t` class, `r` rotation, `i` pixel, `l` background.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis, s};

/// The least expected count.
pub const FLOOR: f64 = 1e-12;

/// What is measured, and the grids on which it is explained.
#[derive(Clone)]
pub struct Experiment {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub correction: Vec<f64>,
    pub mask: Vec<u8>,
    /// `K[d, i]`
    pub counts: Array2<f64>,
    pub voxel_size: f64,
    pub size: usize,
    pub rotations: usize,
    pub symmetry: usize,
    pub rotating_classes: usize,
}

/// What is fitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// `I[t, m, n]`
    pub classes: Array3<f64>,
    /// `pi[t]`
    pub class_weights: Array1<f64>,
    /// `w[d]`
    pub fluence: Array1<f64>,
    /// `B[l, i]`
    pub backgrounds: Array2<f64>,
    /// `b[d, l]`
    pub background_weights: Array2<f64>,
}

impl Model {
    /// `Σ b[d, l] · B[l, i]`
    pub fn background(&self, d: usize) -> Array1<f64> {
        self.background_weights.row(d).dot(&self.backgrounds)
    }

    /// `T[i] = w[d] · W[t, r, i] + Σ b[d, l] · B[l, i]`
    pub fn expected(
        &self,
        tomograms: &Array3<f64>,
        d: usize,
        (t, r): (usize, usize),
    ) -> Array1<f64> {
        (self.fluence[d] * &tomograms.slice(s![t, r, ..]) + self.background(d))
            .mapv(|mean| mean.max(FLOOR))
    }
}

impl Experiment {
    pub fn radius(&self, i: usize) -> f64 {
        self.x[i].hypot(self.y[i])
    }

    pub fn uses(&self, i: usize) -> bool {
        self.mask[i] < 2
            && self.radius(i) / self.voxel_size < (self.size - 1 - self.size / 2) as f64
    }

    pub fn orients(&self, i: usize) -> bool {
        self.mask[i] == 0 && self.uses(i)
    }

    pub fn used(&self) -> Vec<usize> {
        (0..self.x.len()).filter(|&i| self.uses(i)).collect()
    }

    pub fn orienting(&self) -> Vec<usize> {
        (0..self.x.len()).filter(|&i| self.orients(i)).collect()
    }

    /// Each frame's photons on the pixels that orient.
    pub fn photons(&self) -> Array1<f64> {
        self.counts.select(Axis(1), &self.orienting()).sum_axis(Axis(1))
    }

    /// The frames that take part.
    pub fn active(&self) -> Vec<usize> {
        let photons = self.photons();
        (0..photons.len()).filter(|&d| photons[d] > 0.0).collect()
    }

    pub fn angle(&self, t: usize, r: usize) -> f64 {
        let turns = if t < self.rotating_classes { r } else { 0 };
        TAU * turns as f64 / (self.rotations * self.symmetry) as f64
    }

    /// The voxels under a turned pixel, weighted by a tent along each axis.
    fn footprint(&self, i: usize, angle: f64) -> [([usize; 2], f64); 4] {
        let bearing = self.y[i].atan2(self.x[i]) + angle;
        let [u, v] = [bearing.cos(), bearing.sin()]
            .map(|part| (self.size / 2) as f64 + part * self.radius(i) / self.voxel_size);
        let tent = |place: f64, voxel: usize| 1.0 - (place - voxel as f64).abs();
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(down, across)| {
            let (m, n) = (u as usize + down, v as usize + across);
            ([m, n], tent(u, m) * tent(v, n))
        })
    }

    /// `W[t, r, i]`, which is 0 on a pixel that is not used.
    pub fn tomograms(&self, classes: &Array3<f64>) -> Array3<f64> {
        Array3::from_shape_fn((classes.dim().0, self.rotations, self.x.len()), |(t, r, i)| {
            if !self.uses(i) {
                return 0.0;
            }
            let voxels = self.footprint(i, self.angle(t, r));
            self.correction[i]
                * voxels.iter().map(|&([m, n], weight)| weight * classes[[t, m, n]]).sum::<f64>()
        })
    }

    /// The adjoint of [`Self::tomograms`].
    pub fn spread(&self, values: &Array3<f64>) -> Array3<f64> {
        let mut images = Array3::zeros((values.dim().0, self.size, self.size));
        for ((t, r, i), value) in values.indexed_iter().filter(|((.., i), _)| self.uses(*i)) {
            for ([m, n], weight) in self.footprint(i, self.angle(t, r)) {
                images[[t, m, n]] += weight * self.correction[i] * value;
            }
        }
        images
    }

    /// `Σ K log T - T` over the pixels that orient, for frame `d` and `T[i] = expected(i)`.
    pub fn poisson_score(
        &self,
        d: usize,
        orienting: &[usize],
        expected: impl Fn(usize) -> f64,
    ) -> f64 {
        let term = |i: usize, mean: f64| self.counts[[d, i]] * mean.ln() - mean;
        orienting.iter().map(|&i| term(i, expected(i).max(FLOOR))).sum()
    }

    /// `logR[d, t, r]`, which is 0 for a frame that takes no part.
    pub fn log_likelihoods(&self, model: &Model) -> Array3<f64> {
        let (tomograms, orienting) = (self.tomograms(&model.classes), self.orienting());
        let mut scores = Array3::zeros((self.counts.nrows(), tomograms.dim().0, self.rotations));
        for d in self.active() {
            for (state, score) in scores.index_axis_mut(Axis(0), d).indexed_iter_mut() {
                let expected = model.expected(&tomograms, d, state);
                *score = self.poisson_score(d, &orienting, |i| expected[i]);
            }
        }
        scores
    }

    /// `P[d, t, r]` for these scores, which is 0 for a frame that takes no part.
    pub fn posterior(
        &self,
        scores: &Array3<f64>,
        class_weights: &Array1<f64>,
        beta: f64,
    ) -> Array3<f64> {
        let mut posterior = Array3::zeros(scores.dim());
        for d in self.active() {
            let tempered = beta * &scores.index_axis(Axis(0), d);
            let total = log_mixture(tempered.view(), class_weights);
            for ((t, r), score) in tempered.indexed_iter() {
                posterior[[d, t, r]] =
                    class_weights[t] / self.rotations as f64 * (score - total).exp();
            }
        }
        posterior
    }

    /// `L[d]`
    pub fn frame_likelihoods(&self, model: &Model) -> Array1<f64> {
        let scores = self.log_likelihoods(model);
        scores.outer_iter().map(|frame| log_mixture(frame, &model.class_weights)).collect()
    }
}

/// `log Σ pi[t] · mean over r of exp(scores[t, r])`
fn log_mixture(scores: ArrayView2<f64>, class_weights: &Array1<f64>) -> f64 {
    let peak = scores.fold(f64::NEG_INFINITY, |peak, &score| peak.max(score));
    let classes = scores.mapv(|score| (score - peak).exp()).mean_axis(Axis(1)).unwrap();
    peak + classes.dot(class_weights).ln()
}
