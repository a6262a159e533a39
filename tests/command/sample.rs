//! One small experiment, written in each format by code that shares nothing with the readers.

use hdf5::types::VarLenArray;
use rand::{RngExt, SeedableRng};

use crate::support::{Folder, put};

pub const FRAMES: usize = 30;
pub const SLOW: usize = 10;
pub const FAST: usize = 12;
pub const PIXELS: usize = SLOW * FAST;
/// In pixels.
pub const DISTANCE: f64 = 40.0;
/// In metres, and a power of two so that units convert exactly.
pub const PIXEL_SIZE: f64 = 1.0 / 4096.0;
pub const BAD_PIXELS: [usize; 3] = [0, 53, 54];
pub const DETECTOR: &str = "/entry_1/instrument_1/detector_1";
pub const CXI_FRAMES: &str = "/entry_1/data_1/data";

pub fn item(name: &str) -> String {
    format!("{DETECTOR}/{name}")
}

pub fn each_pixel<T>(value: impl Fn(usize) -> T) -> Vec<T> {
    (0..PIXELS).map(value).collect()
}

pub fn x(pixel: usize) -> f64 {
    (pixel % FAST) as f64 - 5.75
}

pub fn y(pixel: usize) -> f64 {
    (pixel / FAST) as f64 - 4.25
}

pub fn is_good(pixel: usize) -> bool {
    !BAD_PIXELS.contains(&pixel)
}

fn path_length(pixel: usize) -> f64 {
    x(pixel).hypot(y(pixel)).hypot(DISTANCE)
}

/// For polarisation along x.
pub fn correction(pixel: usize) -> f64 {
    (1.0 - (x(pixel) / path_length(pixel)).powi(2)) / path_length(pixel).powi(3)
}

/// `[frame][pixel]`, flat. Even and odd frames are of two classes, and frame 7 is blank.
pub fn counts() -> Vec<i32> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let mut count = |frame: usize, pixel: usize| {
        let is_bright = (x(pixel).hypot(y(pixel)) < 3.5) == frame.is_multiple_of(2);
        let is_lit =
            frame != 7 && is_good(pixel) && rng.random_bool(if is_bright { 0.7 } else { 0.1 });
        if is_lit { rng.random_range(1..4) } else { 0 }
    };
    (0..FRAMES * PIXELS).map(|i| count(i / PIXELS, i % PIXELS)).collect()
}

/// For each frame, place_ones, place_multi and count_multi.
fn sparse_rows(counts: &[i32]) -> [Vec<Vec<i32>>; 3] {
    let rows = |pick: fn(i32, i32) -> Option<i32>| {
        let row = |frame: &[i32]| {
            (0..).zip(frame).filter_map(|(pixel, &count)| pick(pixel, count)).collect()
        };
        counts.chunks(PIXELS).map(row).collect()
    };
    [
        rows(|pixel, count| (count == 1).then_some(pixel)),
        rows(|pixel, count| (count > 1).then_some(pixel)),
        rows(|_, count| (count > 1).then_some(count)),
    ]
}

fn lengths(rows: &[Vec<i32>]) -> Vec<i32> {
    rows.iter().map(|row| row.len() as i32).collect()
}

pub fn header(n_frames: usize, n_pixels: usize, kind: i32) -> Vec<u8> {
    let mut words = [0; 256];
    words[..3].copy_from_slice(&[n_frames as i32, n_pixels as i32, kind]);
    bytemuck::cast_slice(&words).to_vec()
}

pub fn sparse_binary(counts: &[i32]) -> Vec<u8> {
    let [ones, multi, values] = sparse_rows(counts);
    let body =
        [lengths(&ones), lengths(&multi), ones.concat(), multi.concat(), values.concat()].concat();
    [&header(ones.len(), PIXELS, 0), bytemuck::cast_slice(&body)].concat()
}

/// Columns qx, qy, qz, corr and mask, on a sphere of radius 25.
fn dragonfly_columns() -> [Vec<f64>; 5] {
    [
        each_pixel(|i| 25.0 * x(i) / path_length(i)),
        each_pixel(|i| 25.0 * y(i) / path_length(i)),
        each_pixel(|i| 25.0 * (DISTANCE / path_length(i) - 1.0)),
        each_pixel(correction),
        each_pixel(|i| if is_good(i) { 0.0 } else { 2.0 }),
    ]
}

pub fn detector_text() -> String {
    let [qx, qy, qz, corr, mask] = dragonfly_columns();
    let rows =
        each_pixel(|i| format!("{:e} {:e} {:e} {:e} {}\n", qx[i], qy[i], qz[i], corr[i], mask[i]));
    format!("{PIXELS} {DISTANCE} 25\n{}", rows.concat())
}

/// The same detector as two panels, the upper and lower half of the frame.
pub fn geom_text() -> String {
    let panel = |name: &str, first: usize| {
        format!(
            "{name}/min_fs = 0\n{name}/max_fs = 11\n{name}/min_ss = {first}\n{name}/max_ss = {}\n\
             {name}/fs = +1.0e0x\n{name}/ss = y\n{name}/corner_x = -6.25\n{name}/corner_y = {}\n",
            first + 4,
            first as f64 - 4.75
        )
    };
    format!(
        "res = 4096\nclen = {:e}\n{}{}",
        DISTANCE * PIXEL_SIZE,
        panel("low", 0),
        panel("high", 5)
    )
}

pub fn put_positions(file: &hdf5::File, shape: &[usize], pixels: &[usize]) {
    let axes = [x, y, |_| DISTANCE];
    let map: Vec<_> =
        axes.iter().flat_map(|axis| pixels.iter().map(|&i| axis(i) * PIXEL_SIZE)).collect();
    put(file, &item("xyz_map"), &[&[3], shape].concat(), &map);
    put(file, &item("x_pixel_size"), &[], &[PIXEL_SIZE]);
}

impl Folder {
    /// With photons.emc and detector.h5.
    pub fn with_sample() -> Self {
        let folder = Self::new();
        folder.write("photons.emc", sparse_binary(&counts()));
        folder.h5("detector.h5", |file| {
            let [qx, qy, qz, corr, mask] = dragonfly_columns();
            for (name, values) in [("qx", qx), ("qy", qy), ("qz", qz), ("corr", corr)] {
                put(file, name, &[PIXELS], &values);
            }
            put(file, "mask", &[PIXELS], &each_pixel(|i| mask[i] as i64));
            put(file, "detd", &[], &[DISTANCE]);
            put(file, "ewald_rad", &[], &[25.0]);
        });
        folder
    }

    pub fn dragonfly_hdf5(&self, name: &str) {
        self.h5(name, |file| {
            for (name, rows) in
                ["place_ones", "place_multi", "count_multi"].iter().zip(sparse_rows(&counts()))
            {
                let rows: Vec<_> = rows.iter().map(|row| VarLenArray::from_slice(row)).collect();
                put(file, name, &[FRAMES], &rows);
            }
            put(file, "num_pix", &[1], &[PIXELS as i64]);
        });
    }

    pub fn dragonfly_flat(&self, name: &str) {
        self.h5(name, |file| {
            let [ones, multi, values] = sparse_rows(&counts());
            let lists =
                [lengths(&ones), lengths(&multi), ones.concat(), multi.concat(), values.concat()];
            for (name, list) in
                ["ones", "multi", "place_ones", "place_multi", "count_multi"].iter().zip(lists)
            {
                put(file, name, &[list.len()], &list);
            }
            file.new_attr::<i32>()
                .create("num_pix")
                .unwrap()
                .write_scalar(&(PIXELS as i32))
                .unwrap();
        });
    }

    /// Compressed frames behind a soft link, with positions and a boolean mask.
    pub fn cxi<T: hdf5::H5Type>(&self, name: &str, values: &[T]) {
        self.h5(name, |file| {
            let frames =
                ndarray::ArrayView::from_shape((values.len() / PIXELS, 1, SLOW, FAST), values)
                    .unwrap();
            let builder =
                file.new_dataset_builder().chunk((frames.dim().0.min(4), 1, SLOW, FAST)).deflate(1);
            builder.with_data(frames).create(item("data").as_str()).unwrap();
            file.link_soft(&item("data"), CXI_FRAMES).unwrap();
            put_positions(file, &[1, SLOW, FAST], &each_pixel(|i| i));
            put(file, &item("mask"), &[1, SLOW, FAST], &each_pixel(is_good));
        });
    }

    pub fn sparse_cxi(&self, name: &str) {
        let (counts, kept) = (counts(), Vec::from_iter((0..PIXELS).filter(|&i| is_good(i))));
        let lit = |frame: &[i32]| {
            Vec::from_iter((0..).zip(&kept).map(|(k, &i)| (k, frame[i])).filter(|lit| lit.1 > 0))
        };
        let frames: Vec<Vec<(i32, i32)>> = counts.chunks(PIXELS).map(lit).collect();
        let (indices, values): (Vec<_>, Vec<_>) = frames.concat().into_iter().unzip();
        self.h5(name, |file| {
            put(file, CXI_FRAMES, &[values.len()], &values);
            put(file, "/entry_1/data_1/inds", &[indices.len()], &indices);
            put(
                file,
                "/entry_1/data_1/litpix",
                &[FRAMES],
                &Vec::from_iter(frames.iter().map(Vec::len)),
            );
            put(file, &item("pixel_indices"), &[kept.len()], &kept);
            put(file, &item("frame_shape"), &[3], &[1, SLOW, FAST]);
            put_positions(file, &[kept.len()], &kept);
        });
    }

    /// A virtual stack at /frames whose two halves are in `sources`, which this does not write.
    pub fn virtual_stack(&self, name: &str, sources: [&str; 2]) {
        self.h5(name, |file| {
            let whole = [FRAMES, SLOW, FAST];
            let mut builder = file.new_dataset::<i32>();
            for (part, source) in sources.iter().enumerate() {
                let rows = part * FRAMES / 2..(part + 1) * FRAMES / 2;
                builder = builder.virtual_map(
                    source,
                    "half",
                    whole,
                    (0..FRAMES / 2, .., ..),
                    whole,
                    (rows, .., ..),
                );
            }
            builder.shape(whole).create("frames").unwrap();
        });
    }
}
