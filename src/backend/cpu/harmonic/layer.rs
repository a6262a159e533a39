//! The classes as shots of one level see them, and those shots' way to spectra and scores.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex32;

use super::kernels::{correlate, to_states};
use super::product::Wave;
use crate::backend::completion::Completion;
use crate::backend::cpu::scores::{Scores, add_scaled};
use crate::backend::cpu::simd::{
    Isa, LANES, Lanes, floats, floats_mut, grow, prefetch, vectorised,
};
use crate::backend::cpu::tables::{Tables, by_state};
use crate::backend::polar::lift::{Ground, Lift};
use crate::backend::polar::{Polar, PolarPixel, Samples, Spectra, Spectrum, Stencil};
use crate::backend::rules::FLOOR;
use crate::backend::{Batch, Model, Shot};
use crate::data::chunk::Lit;
use crate::data::geometry::{at_radius, ratio};
use crate::data::memory;
use crate::error::Result;
use crate::parallel;

/// A larger detector has more pixels than a level's shots light, so theirs are worked out as they come.
const MOST_TABLED_PIXELS: usize = 1 << 17;

pub struct Layer<'a> {
    pub model: &'a Model<'a>,
    pub polar: &'a Polar,
    pub index: usize,
    completion: Completion<'a>,
    /// Empty for a large detector.
    lifted_pixels: Arc<Vec<LiftedPixel>>,
    /// `[line of classes][m, ring]`
    waves: Arc<Vec<Wave>>,
    /// What each state adds to its score, for each signal photon.
    slope: Arc<Vec<Lanes>>,
    /// On each ring of the polar grid.
    log_reference: Vec<f64>,
}

/// All that a lit pixel needs under one background, in half a cache line. Waiting for memory is
/// most of the cost of a spectrum.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(32))]
struct LiftedPixel {
    /// Times the pixel's worth.
    stencil: Stencil,
    /// `c · reference`, with a minus sign if the pixel does not orient.
    particle: f32,
    /// Its share of the first background.
    background: f32,
}

impl LiftedPixel {
    #[inline(always)]
    fn new(model: &Model, polar: &Polar, (ground, lift): (&Ground, &Lift), i: usize) -> Self {
        let PolarPixel { mut stencil, orients, .. } = polar.pixels[i];
        stencil.weights.as_flattened_mut().iter_mut().for_each(|share| *share *= lift.worth[i]);
        let background = if model.geometry.uses(i) { model.backgrounds[0][i] } else { 0.0 };
        Self {
            stencil,
            particle: ground.pixels[i][0].copysign(orients - 0.5),
            background: ratio(background, ground.sums[0]) as f32,
        }
    }
}

/// One task's room for making spectra.
pub struct Bench {
    samples: Samples,
    lit: Vec<Lit>,
    /// `T` and `K` of each lit pixel.
    terms: [Vec<Lanes>; 2],
}

fn waves(spectra: &Spectra, layer: usize) -> Result<Vec<Wave>> {
    let (length, classes) = (spectra.polar.rings().spectrum_length(), &spectra.classes);
    let mut waves: Vec<Wave> = memory::zeros(classes.n_rows().div_ceil(LANES) * length)?;
    parallel::each(waves.chunks_mut(length).enumerate(), |(line, waves)| {
        for (lane, class) in classes.rows().skip(line * LANES).take(LANES).enumerate() {
            for (wave, value) in waves.iter_mut().zip(class[2 * layer * length..].chunks_exact(2)) {
                (wave[0].0[lane], wave[1].0[lane]) = (value[0] as f32, value[1] as f32);
            }
        }
        Ok(())
    })?;
    Ok(waves)
}

fn kept_waves(spectra: &Spectra, layer: usize) -> Result<Arc<Vec<Wave>>> {
    spectra.shelf.get(layer, || waves(spectra, layer))
}

impl<'a> Layer<'a> {
    pub fn new(tables: &Tables<'a>, spectra: &'a Spectra, index: usize) -> Result<Self> {
        let (model, polar) = (tables.model, &*spectra.polar);
        let completion @ Completion { lifted, .. } = Completion::new(model, spectra, index);
        let radii = polar.rings().rings.iter().map(|ring| ring.radius as f64);
        let log_reference = radii.map(|radius| at_radius(&model.reference, radius).ln()).collect();
        let (waves, slope) = Default::default();
        let all_pixels = || match (lifted, polar.pixels.len()) {
            (Some(lifted), n_pixels @ ..=MOST_TABLED_PIXELS) => {
                parallel::tabulate(n_pixels, |i| LiftedPixel::new(model, polar, lifted, i))
            }
            _ => Ok(Vec::new()),
        };
        let lifted_pixels = spectra.shelf.get(index, all_pixels)?;
        let mut layer =
            Self { model, polar, index, completion, lifted_pixels, waves, slope, log_reference };
        layer.slope = spectra.shelf.get(index, || layer.find_slope(tables, spectra))?;
        Ok(Self { waves: kept_waves(spectra, index)?, ..layer })
    }

    fn find_slope(&mut self, tables: &Tables, spectra: &Spectra) -> Result<Vec<Lanes>> {
        let mut excess = Scores::new(tables)?;
        if let Some((_, lift)) = self.completion.lifted {
            // This is `Spectra::excess`, by the faster kernels that are at hand.
            self.waves = kept_waves(spectra, spectra.lifts.len())?;
            let mut harmonics = Vec::new();
            self.correlate(tables, &[&lift.mending(false).correction], &mut harmonics)?;
            self.to_states(tables, &harmonics, 1, &mut self.work(tables)?, &mut excess);
        }
        let excess = floats(&excess.values);
        by_state(self.model, 0.0, |state| self.completion.slope(state) - f64::from(excess[state]))
    }

    /// Under background a shot's weights enter its spectrum, which then holds for one pass.
    pub fn is_lifted(&self) -> bool {
        self.completion.lifted.is_some()
    }

    pub fn bench(&self) -> Result<Bench> {
        Ok(Bench {
            samples: self.polar.transform.samples()?,
            lit: Vec::new(),
            terms: Default::default(),
        })
    }

    /// Room for [`Self::to_states`].
    pub fn work(&self, tables: &Tables) -> Result<Vec<Wave>> {
        memory::zeros((tables.class_lines() + 2) * self.polar.rotations.n_rows)
    }

    /// A shot's spectrum: over the pixels that orient or, when `merging`, over all in use.
    pub fn analyse(
        &self,
        tables: &Tables,
        (batch, shot): (Batch, &Shot),
        merging: bool,
        bench: &mut Bench,
        out: &mut Spectrum,
    ) -> Result<()> {
        let (Bench { samples, lit, terms }, frame, pixels) =
            (bench, batch.lit(shot), &self.polar.pixels[..]);
        grow(lit, frame.len())?;
        let lit = &mut lit[..frame.len()];
        let table: *const PolarPixel = if self.lifted_pixels.is_empty() {
            pixels.as_ptr()
        } else {
            self.lifted_pixels.as_ptr().cast()
        };
        // The pixels' table does not stay in cache, so all are asked for before any is used.
        for (slot, found) in lit.iter_mut().zip(frame) {
            prefetch(table.wrapping_add(found.pixel as usize));
            *slot = found;
        }
        if let (Some((ground, lift)), []) = (self.completion.lifted, &self.lifted_pixels[..]) {
            for i in lit.iter().map(|lit| lit.pixel as usize) {
                prefetch(&ground.pixels[i]);
                prefetch(&lift.worth[i]);
                prefetch(&self.model.backgrounds[0][i]);
            }
        }
        let (values, mut log_sum) = (&mut samples.values[..], 0.0);
        let lit_pixels = lit.iter().map(|lit| (lit.pixel as usize, lit.count as i32 as f32));
        let share = |pixel: &PolarPixel| if merging { 1.0 } else { pixel.orients };
        if let Some(lifted @ (ground, _)) = self.completion.lifted {
            let n_lines = lit.len().div_ceil(LANES);
            for (terms, padding) in terms.iter_mut().zip([1.0, 0.0]) {
                grow(terms, n_lines)?;
                floats_mut(&mut terms[..n_lines])[lit.len()..].fill(padding);
            }
            let ([expected, counts], weights) = (terms, batch.weights(shot));
            let (signal, first) = (shot.signal as f32, (weights[0] * ground.sums[0]) as f32);
            let slots = floats_mut(expected).iter_mut().zip(floats_mut(counts));
            for ((expected, orienting), (i, count)) in slots.zip(lit_pixels.clone()) {
                let pixel = match self.lifted_pixels.get(i) {
                    Some(&pixel) => pixel,
                    None => LiftedPixel::new(self.model, self.polar, lifted, i),
                };
                *expected = signal * pixel.particle.abs() + first * pixel.background + FLOOR as f32;
                *orienting = if pixel.particle.is_sign_positive() { count } else { 0.0 };
                pixel.stencil.spread(if merging { count } else { *orienting }, values);
            }
            for (image, weight) in self.model.backgrounds.rows().zip(weights).skip(1) {
                for (expected, (i, _)) in floats_mut(expected).iter_mut().zip(lit_pixels.clone()) {
                    *expected += (weight * image[i]) as f32;
                }
            }
            out.log_sum = vectorised!(tables.simd, sum_logs(&expected[..n_lines], counts));
        } else {
            for (i, count) in lit_pixels {
                log_sum += count * pixels[i].log_correction;
                pixels[i].stencil.spread(count * share(&pixels[i]), values);
            }
            out.log_sum = log_sum.into();
        }

        let spectrum = self.polar.transform.analyse(samples);
        if let Some((ground, lift)) = self.completion.lifted {
            let factors = ground.mending_factors(shot.signal, batch.weights(shot));
            for (part, factor) in lift.mending(merging).parts().zip(factors) {
                vectorised!(tables.simd, add_spectrum(spectrum, part, factor));
            }
        }
        out.values.clear();
        memory::reserve(&mut out.values, spectrum.len())?;
        out.values.extend_from_slice(spectrum);
        Ok(())
    }

    /// The harmonics of some spectra's scores, as `[line of classes][frame][m]`.
    pub fn correlate(
        &self,
        tables: &Tables,
        spectra: &[&[Complex32]],
        out: &mut Vec<Wave>,
    ) -> Result<()> {
        let rings = self.polar.rings();
        let line_step = spectra.len() * rings.n_harmonics();
        grow(out, tables.class_lines() * line_step)?;
        let lines = self.waves.chunks(rings.spectrum_length()).zip(out.chunks_mut(line_step));
        for (line, (classes, harmonics)) in lines.enumerate() {
            let n_classes = self.model.space.n_classes - line * LANES;
            vectorised!(tables.simd, correlate(rings, spectra, classes, n_classes, harmonics));
        }
        Ok(())
    }

    /// The products of the first frame in `harmonics`, which were made for `n_frames`.
    pub fn to_states(
        &self,
        tables: &Tables,
        harmonics: &[Wave],
        n_frames: usize,
        work: &mut [Wave],
        scores: &mut Scores,
    ) {
        let (rotations, space) = (&self.polar.rotations, self.model.space);
        let (line_step, out) = (n_frames * rotations.n_harmonics, floats_mut(&mut scores.values));
        vectorised!(tables.simd, to_states(rotations, harmonics, line_step, space, work, out));
    }

    /// Adds to a shot's scores what its product with the classes leaves out.
    pub fn complete(
        &self,
        tables: &Tables,
        (batch, shot): (Batch, &Shot),
        spectrum: &Spectrum,
        scores: &mut Scores,
    ) {
        let (model, simd) = (self.model, tables.simd);
        vectorised!(simd, add_scaled(&mut scores.values, &self.slope, shot.signal as f32));
        let offset = self.completion.offset(&batch, shot);
        if self.is_lifted() {
            let sharpness = self.completion.sharpness(&batch, shot);
            floats_mut(&mut scores.values)[model.space.n_states()..].fill(0.0);
            vectorised!(simd, multiply(&mut scores.values, sharpness as f32));
            scores.offset = spectrum.log_sum + offset;
        } else {
            // Harmonic 0 comes first, and holds each ring's photons.
            let on_rings = spectrum.values.iter().zip(&self.log_reference);
            scores.offset = on_rings.map(|(photons, log)| f64::from(photons.re) * log).sum::<f64>()
                + spectrum.log_sum
                + offset;
            scores.subtract_expected(tables, batch, shot);
        }
    }
}

/// `Σ counts · ln expected`. Where the count is 0 any bits may be expected, since `ln` is then finite.
#[inline(always)]
fn sum_logs<S: Isa>(isa: S, expected: &[Lanes], counts: &[Lanes]) -> f64 {
    let mut total = 0.0;
    // Short float32 sums, added in float64.
    for (expected, counts) in expected.chunks(16).zip(counts.chunks(16)) {
        let mut sum = isa.splat(0.0);
        for (expected, counts) in expected.iter().zip(counts) {
            sum = isa.load(expected).ln().mul_add(isa.load(counts), sum);
        }
        total += f64::from(sum.sum());
    }
    total
}

/// `sums += factor · values`
#[inline(always)]
fn add_spectrum<S: Isa>(_: S, sums: &mut [Complex32], values: &[Complex32], factor: f32) {
    for (sum, value) in cast_slice_mut::<_, f32>(sums).iter_mut().zip(cast_slice::<_, f32>(values))
    {
        *sum += factor * value;
    }
}

#[inline(always)]
fn multiply<S: Isa>(isa: S, values: &mut [Lanes], factor: f32) {
    for value in values {
        *value = (isa.load(value) * isa.splat(factor)).line();
    }
}
