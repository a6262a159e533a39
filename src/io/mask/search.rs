//! Where programs keep masks.

use crate::error::{Result, error};
use crate::io::home::{Home, joined, last_name, stem};
use crate::io::shapes::FrameShape;

/// CXI's and its users' names, Cheetah's, and NeXus's with its numbered extras.
fn is_known(name: &str) -> bool {
    stem(name) == "pixel_mask"
        || ["mask", "good_pixels", "bad_pixels", "mask_shared"].contains(&name)
}

fn sounds_like_mask(path: &str) -> bool {
    let name = last_name(path).to_lowercase().replace('_', "");
    let words = ["mask", "goodpix", "badpix", "deadpix", "hotpix"];
    // Cheetah's mask_shared_max and mask_shared_min are statistics of its masks.
    words.iter().any(|word| name.contains(word)) && !name.starts_with("masksharedm")
}

fn fits(home: &Home, path: &str, frame: &FrameShape) -> bool {
    home.file.shape_of(path).is_some_and(|shape| frame.leading_axes(path, &shape).is_ok())
}

/// The masks near a file's frames, and other arrays there that may be masks.
pub fn near_frames(home: &Home, frame: &FrameShape) -> (Vec<String>, Vec<String>) {
    let mut groups = home.groups();
    groups.extend(home.item("detectorSpecific"));
    let (mut masks, mut others) = (Vec::<String>::new(), Vec::new());
    for group in groups {
        for name in home.file.members(&format!("{group}/")) {
            let path = joined(&group, &name);
            if !sounds_like_mask(&name)
                || home.file.is_group(&path)
                || masks.iter().any(|known| home.file.is_same(known, &path))
            {
                continue;
            }
            if is_known(&name) {
                masks.push(path);
            } else if fits(home, &path, frame) {
                others.push(path);
            }
        }
    }
    // These may belong to a processed image, and not to the frames.
    for group in ["image_1", "instrument_1", "result_1"] {
        let path = format!("{}/{group}/mask", home.entry);
        let is_new = || !masks.iter().chain(&others).any(|known| home.file.is_same(known, &path));
        if fits(home, &path, frame) && is_new() {
            others.push(path);
        }
    }
    (masks, others)
}

/// The masks of a file that is given as a mask, and has none in the usual places.
pub fn anywhere(home: &Home, frame: &FrameShape) -> Result<Vec<String>> {
    let all: Vec<_> = home.file.dataset_names().iter().map(|name| joined("", name)).collect();
    let those = |is_wanted: &dyn Fn(&str) -> bool| {
        Vec::from_iter(
            all.iter().filter(|path| is_wanted(path) && fits(home, path, frame)).cloned(),
        )
    };
    let known = those(&|path| is_known(last_name(path)));
    if !known.is_empty() {
        return Ok(known);
    }
    let is_image = |path: &str| home.file.len_of(path) == Some(frame.n_pixels());
    let choices = [those(&sounds_like_mask), those(&is_image), all.clone()];
    choices.into_iter().find(|choice| choice.len() == 1).ok_or_else(|| {
        error!(
            File,
            "dataset mask or good_pixels is missing; name the mask with --mask-dataset ({})",
            home.file.listing()
        )
    })
}
