//! What a geometry says of the stored values: masks, flagged values and gain.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::keys::Block;
use crate::error::Result;
use crate::io::mask::{Named, Rule};
use crate::io::text;

/// The keys that place pixels, and those that have no bearing on counts, masks or positions.
const HANDLED: &str = "min_fs max_fs min_ss max_ss fs ss corner_x corner_y res clen coffset data \
    no_index mask_edge_pixels detector_shift_x detector_shift_y adu_per_photon adu_per_ev \
    photon_energy wavelength electron_voltage bandwidth photon_energy_bandwidth peak_list \
    peak_list_type peak_info_location badrow_direction rigid_group";
const MASK_KEYS: [&str; 4] = ["data", "file", "goodbits", "badbits"];
const OLD_MASK_KEYS: [&str; 4] = ["mask", "mask_file", "mask_good", "mask_bad"];

#[derive(Default)]
pub struct Values {
    /// Masks in each photon file.
    pub own_masks: Vec<Named>,
    pub mask_files: Vec<(PathBuf, Named)>,
    /// As the setting `bad_values` lists them.
    pub flagged: Vec<String>,
    /// The line that gives the stored value of one photon, unless that is 1.
    pub gain: Option<String>,
    pub warnings: Vec<String>,
}

impl Values {
    /// A key is applied only if all panels agree on it.
    pub fn new(panels: &[Block], folder: &Path) -> Result<Self> {
        let (first, mut values) = (&panels[0], Self::default());
        let mut left: BTreeSet<_> = panels.iter().flat_map(|panel| panel.keys.keys()).collect();
        left.retain(|key| {
            !key.starts_with("dim") && !HANDLED.split(' ').any(|known| known == *key)
        });
        let is_shared = |key: &str| {
            let value = |panel: &'_ Block| panel.keys.get(key).map(|&(_, value)| value.to_owned());
            panels.iter().all(|panel| value(panel) == value(first))
        };

        for number in 0..8 {
            let keys = [0, 1, 2, 3].map(|k| {
                match number == 0 && first.keys.contains_key(OLD_MASK_KEYS[k]) {
                    true => OLD_MASK_KEYS[k].to_owned(),
                    false => format!("mask{number}_{}", MASK_KEYS[k]),
                }
            });
            let Some(dataset) = first.optional(&keys[0], "", Some)? else {
                // Bits of a mask that is not named are idle.
                left.retain(|key| !keys[2..].contains(key) || !is_shared(&keys[0]));
                continue;
            };
            if !keys.iter().all(|key| is_shared(key)) {
                continue;
            }
            let bits = |key| first.optional(key, "bits, like 0xff", text::bits);
            let (good, bad) = (bits(&keys[2])?, bits(&keys[3])?);
            let rule = good.or(bad).map(|_| Rule::of_bits(good.unwrap_or(0), bad.unwrap_or(0)));
            let named = Named { dataset: dataset.to_owned(), rule };
            // CrystFEL looks in the working folder. A geometry that has moved takes its mask along.
            let locate = |name: &str| {
                Some(if Path::new(name).exists() { name.into() } else { folder.join(name) })
            };
            match first.optional(&keys[1], "", locate)? {
                Some(path) => values.mask_files.push((path, named)),
                None => values.own_masks.push(named),
            }
            left.retain(|key| !keys.contains(key));
        }

        let equals =
            left.iter().copied().map(String::as_str).filter(|key| key.starts_with("flag_equal ="));
        let flags = Vec::from_iter(["flag_lessthan", "flag_morethan"].into_iter().chain(equals));
        for key in flags.into_iter().filter(|key| is_shared(key)) {
            let Some(limit) = first.optional(key, "a number", text::finite)? else { continue };
            let (range, has_zero) = match key {
                "flag_lessthan" => (format!(":{:?}", limit.next_down()), limit > 0.0),
                "flag_morethan" => (format!("{:?}:", limit.next_up()), limit < 0.0),
                _ => (limit.to_string(), limit == 0.0),
            };
            // A pixel without photons is never bad for that.
            if !has_zero {
                values.flagged.push(range);
                left.retain(|known| *known != key);
            }
        }

        let number = |key| first.keys.get(key).and_then(|(_, value)| text::finite(value));
        let energy = first.keys.get("photon_energy").and_then(|(_, value)| electronvolts(value));
        let per_electronvolt = number("adu_per_ev").zip(energy).map(|(adu, energy)| adu * energy);
        let gain = number("adu_per_photon").or(per_electronvolt);
        let is_one = gain.is_some_and(|gain| (gain - 1.0).abs() < 0.1);
        let line = |key| Some(format!("{key} = {}", first.keys.get(key)?.1));
        values.gain = line("adu_per_photon").or(line("adu_per_ev")).filter(|_| !is_one);
        for key in ["adu_per_photon", "adu_per_ev"].into_iter().filter(|key| !is_shared(key)) {
            values.warnings.push(format!(
                "{key} differs between panels, but one --photon-value serves for all; \
                 correct the frames for gain first"
            ));
        }
        if !left.is_empty() {
            values.warnings.push(format!(
                "keys {left:?} are not applied; bad pixels can be given with --mask or --bad-values"
            ));
        }
        Ok(values)
    }
}

fn electronvolts(value: &str) -> Option<f64> {
    let value = value.to_lowercase();
    let with = |unit| text::finite(value.strip_suffix(unit)?.trim());
    with("kev").map(|energy| 1e3 * energy).or_else(|| with("ev")).or_else(|| with(""))
}
