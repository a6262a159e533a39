//! Class images to start from: a result, a Dragonfly model, a NumPy file or raw float64.

use std::path::Path;

use ndarray::ArrayD;

use super::{failed, h5, in_file, npy, result, shape_text};
use crate::error::{Result, ensure};

pub struct StartModel {
    /// `[class, x, y]`, or flat when the file does not tell the shape.
    pub images: ArrayD<f64>,
    /// Only a result file knows these.
    pub voxel_size: Option<f64>,
    pub weights: Option<ArrayD<f64>>,
}

/// The shape and values of a NumPy file, or of raw float64.
fn without_hdf5(path: &Path) -> Result<(Vec<usize>, Vec<f64>)> {
    if npy::is_npy(path)? {
        return npy::read(path).map(|array| (array.shape, array.values));
    }
    super::read_raw(path).map(|values| (vec![values.len()], values))
}

pub fn read(path: &Path) -> Result<StartModel> {
    in_file(path, || {
        if !h5::is_hdf5(path)? {
            let (mut shape, values) = without_hdf5(path)?;
            if shape.len() == 2 {
                shape.insert(0, 1);
            }
            let images = ArrayD::from_shape_vec(shape, values).map_err(failed)?;
            return Ok(StartModel { images, voxel_size: None, weights: None });
        }
        let file = h5::File::open(path)?;
        let is_result = result::is_result(&file);
        if is_result {
            result::check_version(&file)?;
        }
        let dataset = file.named_or_only(&["intens", "classes"])?;
        let mut images = dataset.array()?;
        if images.ndim() == 2 {
            images.insert_axis_inplace(ndarray::Axis(0));
        }
        let (name, shape) = (dataset.name(), shape_text(dataset.shape()));
        let is_model = matches!(images.shape(), [_] | [(1..), _, _]);
        ensure!(is_model, File, "dataset {name} is {shape}, but a model is classes x size x size");
        let weights = is_result.then(|| file.dataset("class/weight")?.array()).transpose()?;
        Ok(StartModel { images, voxel_size: file.optional_number("options/voxel_size")?, weights })
    })
}

/// A fluence for each of `n_frames`: the dataset `scale`, a NumPy file or raw float64.
pub fn read_scale(path: &Path, n_frames: usize) -> Result<Vec<f64>> {
    in_file(path, || {
        if h5::is_hdf5(path)? {
            return h5::File::open(path)?.dataset("scale")?.read_exactly(n_frames, "frames");
        }
        let scale = without_hdf5(path)?.1;
        let found = scale.len();
        ensure!(found == n_frames, File, "it has {found} values, but there are {n_frames} frames");
        Ok(scale)
    })
}
