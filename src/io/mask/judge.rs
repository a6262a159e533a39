//! Reads a mask's values, and speaks up where they look to mean something else.

use super::rule::Rule;
use crate::data::detector::{BAD, GOOD};
use crate::data::memory;
use crate::error::Result;
use crate::io::geometry::FileGeometry;
use crate::io::home::last_name;
use crate::io::images::Images;
use crate::io::settings::InputSettings;
use crate::io::shapes::FrameShape;

/// A pixel is as bad as the worse of two masks has it.
pub fn merge(all: &mut [u8], mask: &[u8]) {
    all.iter_mut().zip(mask).for_each(|(all, &own)| *all = own.max(*all));
}

pub struct Mask {
    name: String,
    rule: Rule,
    /// Whether the mask holds only yes and no, and nothing says which is which.
    pub is_in_doubt: bool,
    pub values: Vec<u8>,
}

impl Mask {
    fn n_good(&self) -> usize {
        self.values.iter().filter(|&&value| value == GOOD).count()
    }

    fn n_differing(&self, other: &[u8]) -> usize {
        self.values.iter().zip(other).filter(|(own, other)| own != other).count()
    }

    /// How it is read, and the flag that reads it the other way.
    fn reading(&self) -> &'static str {
        match self.rule.takes_zero_as_good() {
            true => "0 is taken as good; if it is not, give --mask-polarity one-is-good",
            false => "1 is taken as good; if it is not, give --mask-polarity zero-is-good",
        }
    }

    fn turn_round(&mut self) {
        let zero_was_good = self.rule.takes_zero_as_good();
        self.rule = if zero_was_good { Rule::ONE_IS_GOOD } else { Rule::ZERO_IS_GOOD };
        self.values.iter_mut().for_each(|value| *value = if *value == GOOD { BAD } else { GOOD });
    }
}

pub struct Reader<'a> {
    pub(super) geometry: &'a FileGeometry,
    pub(super) frame: &'a FrameShape,
    pub(super) settings: &'a InputSettings,
    pub(super) used: &'a [bool],
    pub warnings: Vec<String>,
}

impl Reader<'_> {
    /// Adds a file's next mask to those before it.
    pub(super) fn join(&mut self, all: &mut Mask, mut mask: Mask, is_listed: bool) {
        let n_pixels = all.values.len();
        // One that keeps most pixels is right as it is, however few the others keep.
        let may_turn =
            mask.is_in_doubt && mask.rule != Rule::Dragonfly && 2 * mask.n_good() < n_pixels;
        if may_turn && 2 * mask.n_differing(&all.values) > n_pixels {
            mask.turn_round();
            let (name, other, reading) = (&mask.name, &all.name, mask.reading());
            self.warnings.push(format!("so that {name} agrees with {other}, {reading}"));
        }
        let n_differing = mask.n_differing(&all.values);
        // NeXus's numbered masks, and those that a geometry lists, are meant to add up.
        if n_differing > 0 && !is_listed && !last_name(&mask.name).starts_with("pixel_mask_") {
            self.warnings.push(format!(
                "the masks {} and {} disagree on {n_differing} pixels, which are left out; \
                     --mask-dataset chooses one",
                all.name, mask.name
            ));
        }
        merge(&mut all.values, &mask.values);
    }

    /// Each pixel's worst value among the images of the frames that take part.
    pub(super) fn decode(
        &mut self,
        name: &str,
        images: &Images,
        told: Option<Rule>,
        usual: Rule,
    ) -> Result<Mask> {
        let rule = told.unwrap_or(usual).with_bad_bits(self.settings.bad_bits);
        let is_used = |image: &usize| images.count != self.used.len() || self.used[*image];
        let (mut worst, mut best) =
            (memory::filled(images.n_pixels, GOOD)?, memory::filled(images.n_pixels, BAD)?);
        let mut is_binary = true;
        for image in (0..images.count).filter(is_used) {
            for (i, value) in images.read(image)?.into_iter().enumerate() {
                let kind = rule.apply(value);
                (worst[i], best[i]) = (worst[i].max(kind), best[i].min(kind));
                is_binary &= [0.0, 1.0, 255.0].contains(&value);
            }
        }
        let n_passing = worst.iter().zip(&best).filter(|(worst, best)| worst > best).count();
        if n_passing > 0 {
            self.warnings.push(format!(
                "there are no per-frame masks, so {n_passing} pixels that {name} marks in only some \
                 frames are lost in all of them; --filter or --blacklist can leave those frames out"
            ));
        }
        let is_told = told.is_some() || Rule::of_settings(self.settings) == Some(rule);
        let is_in_doubt = !is_told && is_binary && n_passing == 0;
        Ok(Mask { name: name.to_owned(), rule, is_in_doubt, values: worst })
    }

    /// Speaks up about a mask that leaves under half of the pixels. Where no format's rule binds it,
    /// and under a tenth are left that make no patch about the beam, those are the bad ones.
    pub(super) fn question(&mut self, mask: &mut Mask, is_unbound: bool) {
        let (n_good, n_pixels) = (mask.n_good(), mask.values.len());
        if 2 * n_good >= n_pixels || Rule::of_settings(self.settings) == Some(mask.rule) {
            return;
        }
        let leaves = format!("only {n_good} of {n_pixels} pixels");
        let may_turn = is_unbound && mask.is_in_doubt && 10 * n_good < n_pixels;
        self.warnings.push(if may_turn && !self.is_patch(mask) {
            mask.turn_round();
            let (name, reading) = (&mask.name, mask.reading());
            format!("read as masks usually are, {name} would leave {leaves}, so {reading}")
        } else {
            let (name, reading) = (&mask.name, mask.reading());
            format!("as a mask, {name} leaves {leaves}: {reading}, or choose the --bad-bits")
        });
    }

    /// Whether the good pixels fill half of the least circle about the beam that holds them. A
    /// Dragonfly mask may orient on a ring, so there the least ring serves.
    fn is_patch(&self, Mask { values: mask, rule, .. }: &Mask) -> bool {
        let [centre_x, centre_y] = self.settings.beam_centre.unwrap_or_default();
        let radius =
            |i: usize| (self.geometry.x[i] - centre_x).hypot(self.geometry.y[i] - centre_y);
        let good =
            || (0..mask.len()).filter(|&i| mask[i] == GOOD).map(radius).filter(|r| !r.is_nan());
        let reach = good().fold(-1.0, f64::max);
        let hole = if *rule == Rule::Dragonfly { good().fold(reach, f64::min) } else { 0.0 };
        let n_within = (0..mask.len()).filter(|&i| (hole..=reach).contains(&radius(i))).count();
        n_within > 0 && 2 * good().count() >= n_within
    }
}
