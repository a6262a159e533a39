//! One result file from the frames of all ranks.

use ndarray::ArrayD;

use super::Plan;
use super::snapshot::shaped;
use crate::cluster::Cluster;
use crate::data::snapshot::{Item, Snapshot};
use crate::emc::evidence;
use crate::error::Result;

/// Beside those in `frames/`, the datasets whose first axis runs over frames.
const BY_FRAME: [&str; 4] =
    ["search/state", "search/fluence_known", "search/background_known", "search/idle_weights"];
const SUMMED: [&str; 2] = ["class/count", "class/soft_count"];

/// Gives rank 0 the rows of all ranks, and leaves the others none.
fn join<T: Copy + Into<f64>>(
    cluster: &Cluster,
    array: &mut ArrayD<T>,
    narrow: fn(f64) -> T,
) -> Result<()> {
    let mut shape = array.shape().to_vec();
    let n_rows = cluster.count(shape[0])?;
    let own = array.as_slice().expect("a snapshot's arrays are row-major");
    let (all, _) = cluster.gather_as(own, (cluster.rank() == 0).then_some(narrow))?;
    shape[0] = if cluster.rank() == 0 { n_rows } else { 0 };
    *array = shaped(&shape, all)?;
    Ok(())
}

fn add_up<T: Copy + Into<f64>>(
    cluster: &Cluster,
    array: &mut ArrayD<T>,
    narrow: fn(f64) -> T,
) -> Result<()> {
    let mut sums: Vec<f64> = array.iter().map(|&value| value.into()).collect();
    cluster.sum(&mut sums)?;
    array.iter_mut().zip(sums).for_each(|(value, sum)| *value = narrow(sum));
    Ok(())
}

impl Plan {
    /// On rank 0, the snapshot that one process with all the frames would make.
    pub(super) fn joint_snapshot(&mut self) -> Result<Snapshot> {
        let cluster = self.cluster();
        // A loaded plan without frames has the results of all of them on every rank.
        if cluster.is_alone() || self.frames.is_none() {
            return self.snapshot();
        }
        let labels = self.labels()?;
        let joint = self.compute_among(&cluster, |context, backend, state| {
            evidence::gather(context, backend, state, &labels)
        })?;
        // Getters must go on describing this rank's own frames.
        let own = self.evidence.replace(joint);
        let snapshot = self.snapshot();
        self.evidence = own;

        let mut snapshot = snapshot?;
        for (path, item) in &mut snapshot.items {
            let is_by_frame = path.starts_with("frames/") || BY_FRAME.contains(&path.as_str());
            let is_summed = SUMMED.contains(&path.as_str());
            match item {
                Item::Ints(array) if is_by_frame => join(&cluster, array, |value| value as i32),
                Item::Singles(array) if is_by_frame => join(&cluster, array, |value| value as f32),
                Item::Reals(array) if is_by_frame => join(&cluster, array, |value| value),
                Item::Ints(array) if is_summed => add_up(&cluster, array, |value| value as i32),
                Item::Reals(array) if is_summed => add_up(&cluster, array, |value| value),
                _ => Ok(()),
            }?;
        }
        let checksum = cluster.checksum(self.frames()?)?;
        snapshot.insert("frames_checksum", Item::Text(format!("{checksum:016x}")));
        snapshot.insert("n_frames", Item::Int(self.census().n_frames as i64));
        Ok(snapshot)
    }
}
