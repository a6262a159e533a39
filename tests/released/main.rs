//! A program written against the Rust interface of 0.1.0, which uses all of it. It never changes.

use std::ops::Range;

use emc2d::{
    Assignments, Detector, Error, ErrorKind, Frames, Plan, Polarisation, Posterior, Result, Value,
};
use ndarray::{Array1, Array2, Array3, ArrayD, s};

const N_FRAMES: usize = 40;
const N_PIXELS: usize = 81;

fn detector() -> Result<Detector> {
    let x: Vec<f64> = (0..81).map(|i| f64::from(i / 9 - 4)).collect();
    let y: Vec<f64> = (0..81).map(|i| f64::from(i % 9 - 4)).collect();
    Detector::new(&x, &y, Some(&[1.0; N_PIXELS]), Some(&[0u8; N_PIXELS]))
}

/// Odd frames are bright near the beam, and even ones far from it.
fn counts() -> Array2<u8> {
    let is_near = |i: usize| (i as f64 % 9.0 - 4.0).hypot((i / 9) as f64 - 4.0) < 3.0;
    Array2::from_shape_fn((N_FRAMES, N_PIXELS), |(d, i)| 3 * u8::from(is_near(i) == (d % 2 == 1)))
}

fn sparse(frames: Range<usize>) -> Result<Frames> {
    let (mut offsets, mut pixels) = (vec![0i64], Vec::<i32>::new());
    for frame in counts().slice(s![frames, ..]).rows() {
        pixels.extend((0..).zip(frame).filter(|lit| *lit.1 > 0).map(|lit| lit.0));
        offsets.push(pixels.len() as i64);
    }
    Frames::from_sparse(N_PIXELS, &offsets, &pixels, &vec![3; pixels.len()])
}

fn plan() -> Result<Plan> {
    let mut plan = Plan::new(2, 12)?;
    plan.set("backend", "cpu")?;
    plan.set("engine", String::from("direct"))?;
    plan.set("threads", 2i32)?;
    plan.set("seed", 3i64)?;
    plan.set("voxel_size", 1.0)?;
    plan.set("fit_fluence", true)?;
    plan.set_detector(detector()?)?;
    plan.set_frames(Frames::from_dense(counts().slice(s![..10, ..]))?)?;
    plan.add_frames(sparse(10..N_FRAMES)?)?;
    plan.set_backgrounds(Array2::from_elem((1, N_PIXELS), 0.01).view())?;
    Ok(plan)
}

#[test]
fn a_whole_run() -> Result<()> {
    let mut plan = plan()?;
    plan.set_array("fluence", ArrayD::ones(plan.shape("fluence")?).view())?;
    plan.iterate(1)?;
    plan.converge(100)?;
    let _: Vec<String> = plan.take_warnings();
    assert_eq!(plan.get("converged")?, Value::Int(1));
    assert!(plan.get_int("iteration")? > 1 && plan.get_real("log_likelihood")?.is_finite());

    let Assignments { classes, angles, probabilities, .. } = plan.assignments()?;
    assert!((0..N_FRAMES).all(|d| classes[d] == classes[d % 2]) && classes[0] != classes[1]);
    assert!(angles.len() == N_FRAMES && probabilities.iter().all(|&p: &f64| p > 0.99));
    let Posterior { classes: likeliest, angles, probabilities, .. } = plan.posterior(0..2, 3)?;
    assert_eq!(likeliest.column(0).to_vec(), classes[..2]);
    assert_eq!([angles.dim(), probabilities.dim()], [(2, 3); 2]);
    let images: Array3<f64> = plan.classes()?;
    assert_eq!(images.into_dyn(), plan.array("classes")?);
    assert_eq!(plan.log_likelihoods(0..5)?.dim(), (5, 2, 12));
    let expected: Array1<f64> = plan.expected_counts(1)?;
    assert!(expected[N_PIXELS / 2] > 10.0 * expected[0]);
    Ok(())
}

#[test]
fn values_and_errors() -> Result<()> {
    fn is_shareable<T: Clone + std::fmt::Debug + Send + Sync>(_: &T) {}
    assert_eq!(Frames::from_dense(counts().mapv(f32::from).view())?, sparse(0..N_FRAMES)?);
    assert_eq!((sparse(0..7)?.n_frames(), detector()?.n_pixels()), (7, N_PIXELS));
    let corrections = [Polarisation::None, Polarisation::X, Polarisation::Y]
        .map(|axis| (axis.correction([3.0, 0.0, 4.0], 125.0) * 100.0).round());
    assert_eq!(corrections, [328.0, 256.0, 400.0]);

    let mut plan = std::thread::spawn(plan).join().unwrap()?;
    let text = |value: Value| match value {
        Value::Int(_) | Value::Real(_) => value.to_string(),
        Value::Text(text) => text,
        _ => unreachable!("{value:?} is of a new type"),
    };
    assert_eq!([text(plan.get("seed")?), text(plan.get("backend")?)], ["3", "cpu"]);
    let refusal: Error = plan.set("sead", 1).unwrap_err();
    is_shareable(&refusal);
    is_shareable(&(detector()?, sparse(0..1)?, Value::Real(1.0)));
    assert_eq!(refusal.kind(), ErrorKind::Argument);
    assert!(Box::<dyn std::error::Error>::from(refusal).to_string().contains("seed"));
    use ErrorKind::*;
    let kinds = [Argument, State, Memory, Device, File, Cancelled, Busy, Unsupported, Internal];
    assert_eq!(kinds.map(|kind| kind as i32), [1, 2, 3, 4, 5, 6, 7, 8, 9]);

    plan.set_sum_callback(0, 1, |_: &mut [f64]| std::io::Result::Ok(()))?;
    assert!(plan.set_communicator(0).is_err());
    Ok(())
}

#[cfg(feature = "hdf5")]
#[test]
fn files() -> Result<()> {
    let results = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/results");
    let (folder, detector) = (tempfile::tempdir().unwrap(), results.join("detector.h5"));
    let mut plan = Plan::new(3, 24)?;
    plan.read_files(&[results.join("photons.emc")], &[("detector", detector.to_str().unwrap())])?;
    plan.read_classes(results.join("finished.h5"))?;
    plan.iterate(1)?;
    plan.save(folder.path().join("result.h5"))?;
    assert_eq!(Plan::load(folder.path().join("result.h5"))?.assignments()?, plan.assignments()?);
    Ok(())
}
