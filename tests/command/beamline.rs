//! What the tests of beamline files share: ways to write the sample, and to judge what was read.

use hdf5::types::{FixedAscii, VarLenUnicode};

use crate::sample::*;
use crate::support::{Folder, SHORT_RUN, assert_has, assert_near, put};

pub const STACK: [usize; 3] = [FRAMES, SLOW, FAST];
pub const IMAGE: [usize; 2] = [SLOW, FAST];
/// Puts the pixels of a plain stack where the sample has them.
pub const GRID: &str = "--beam-centre 5.75,4.25 --distance 40px";

pub fn good(values: Vec<f64>) -> Vec<f64> {
    (0..PIXELS).filter(|&i| is_good(i)).map(|i| values[i]).collect()
}

#[track_caller]
pub fn assert_detector(
    folder: &Folder,
    x: impl Fn(usize) -> f64,
    y: impl Fn(usize) -> f64,
    correction: impl Fn(usize) -> f64,
) {
    let found = |name| good(folder.values("result.h5", name));
    assert_eq!(found("detector/x"), good(each_pixel(x)));
    assert_eq!(found("detector/y"), good(each_pixel(y)));
    let relative = |values: Vec<f64>| Vec::from_iter(values.iter().map(|value| value / values[0]));
    assert_near(
        &relative(found("detector/correction")),
        &relative(good(each_pixel(correction))),
        1e-9,
    );
    let (all, bad) = (folder.values("result.h5", "detector/correction"), masked(folder));
    let sum: f64 = (0..PIXELS).filter(|i| !bad.contains(i)).map(|i| all[i]).sum();
    assert_near(&[sum / (PIXELS - bad.len()) as f64], &[1.0], 1e-9);
}

pub fn masked(folder: &Folder) -> Vec<usize> {
    let mask = folder.values("result.h5", "detector/mask");
    (0..mask.len()).filter(|&i| mask[i] == 2.0).collect()
}

pub fn metres(pixels: &[f64]) -> Vec<f64> {
    pixels.iter().map(|length| length * PIXEL_SIZE).collect()
}

/// `[fast][slow]` of an image that is `[slow][fast]`.
pub fn transposed<T: Copy>(image: &[T]) -> Vec<T> {
    each_pixel(|i| image[i % SLOW * FAST + i / SLOW])
}

fn object(file: &hdf5::File, name: &str) -> hdf5::Location {
    let dataset = file.dataset(name).map(|dataset| hdf5::Location::clone(&dataset));
    dataset.unwrap_or_else(|_| hdf5::Location::clone(&file.group(name).unwrap()))
}

/// A text attribute as h5py writes it.
pub fn label(file: &hdf5::File, name: &str, attribute: &str, text: &str) {
    let attribute = object(file, name).new_attr::<VarLenUnicode>().create(attribute).unwrap();
    attribute.write_scalar(&text.parse::<VarLenUnicode>().unwrap()).unwrap();
}

/// A text attribute as C programs write it.
pub fn fixed_label(file: &hdf5::File, name: &str, attribute: &str, text: &str) {
    let attribute = object(file, name).new_attr::<FixedAscii<80>>().create(attribute).unwrap();
    attribute.write_scalar(&FixedAscii::<80>::from_ascii(text).unwrap()).unwrap();
}

pub fn number_label(file: &hdf5::File, name: &str, attribute: &str, values: &[f64]) {
    object(file, name).new_attr_builder().with_data(values).create(attribute).unwrap();
}

/// A file as `numpy.save` writes it.
pub fn npy(kind: &str, is_fortran: bool, [rows, columns]: [usize; 2], values: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({rows}, {columns}), }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), values].concat()
}

impl Folder {
    /// The sample's frames and positions, with no mask, and whatever `more` adds.
    pub fn bare_cxi(&self, name: &str, more: impl FnOnce(&hdf5::File)) {
        self.h5(name, |file| {
            put(file, CXI_FRAMES, &STACK, &counts());
            put_positions(file, &IMAGE, &each_pixel(|i| i));
            more(file);
        });
    }

    /// Runs into result.h5, and requires that nothing is said of the files.
    #[track_caller]
    pub fn reads(&self, input: &str) {
        let printed = self.run(input, "result.h5");
        let names_file = |line: &&str| {
            [".h5", ".cxi", ".nxs", ".geom", ".npy", "--"].iter().any(|mark| line.contains(mark))
        };
        let warnings = printed.lines().filter(|line| line.starts_with("warning"));
        assert_eq!(warnings.filter(names_file).count(), 0, "{input}\n{printed}");
    }

    /// Runs into result.h5, and requires a warning with all of `parts`.
    #[track_caller]
    pub fn warns(&self, input: &str, parts: &[&str]) {
        assert_has(&self.run(input, "result.h5"), parts);
    }

    #[track_caller]
    pub fn refuses(&self, input: &str, parts: &[&str]) {
        self.fails(&format!("run {input} {SHORT_RUN} -o refused.h5"), parts);
    }

    /// Requires the sample's frames in result.h5, pixel for pixel, and that `select` finds them again.
    #[track_caller]
    pub fn assert_sample_frames(&self) {
        let mut lit = counts();
        let totals = lit.chunks(PIXELS).map(|frame| f64::from(frame.iter().sum::<i32>()));
        assert_eq!(self.values("result.h5", "frames/photons"), Vec::from_iter(totals));
        self.ok("select result.h5 --classes 0,1 -o again.emc --overwrite");
        lit.drain(7 * PIXELS..8 * PIXELS);
        assert!(self.bytes("again.emc") == sparse_binary(&lit));
    }
}
