//! How alike classes are at their best angle, within a plan or between two.

use ndarray::Array2;

use super::parts::Plan;
use crate::backend::monitor::Monitor;
use crate::data::{Stack, memory};
use crate::emc::likeness::Likeness;
use crate::error::Result;

impl Plan {
    fn likeness_of(&self, images: &Stack) -> Result<Likeness> {
        Likeness::of(&*self.geometry()?, &Monitor::new(&self.interrupt), images)
    }

    /// `[own class, other's class]`, from 0 for the same pattern to 2 for two that share no voxel.
    pub(crate) fn distances_to(&self, other: &Self) -> Result<Array2<f64>> {
        let (grid, theirs, n_own) = (self.grid()?, other.grid()?, self.n_classes());
        let scales = self.optics().scale().zip(other.optics().scale());
        let zoom =
            grid.voxel_size / theirs.voxel_size * scales.map_or(1.0, |(own, theirs)| theirs / own);
        let mut images = Stack::zeros(other.n_classes(), grid.n_voxels())?;
        for (image, source) in images.rows_mut().zip(other.run.solution.images.rows()) {
            for (voxel, value) in image.iter_mut().enumerate() {
                let (x, y) = grid.position(voxel);
                *value = theirs.tap(zoom * x, zoom * y).sample(source);
            }
        }
        images.append(&self.run.solution.images)?;
        // Only the rings that both have measured can tell them apart.
        let (inner, outer) = other.geometry()?.span;
        for image in images.rows_mut() {
            let is_outside =
                |voxel| !(inner - 1.0..outer + 1.0).contains(&(zoom * grid.radius(voxel)));
            (0..image.len())
                .filter(|&voxel| is_outside(voxel))
                .for_each(|voxel| image[voxel] = 0.0);
        }
        let likeness = self.likeness_of(&images)?;
        let mut distances = memory::zero_array((n_own, other.n_classes()))?;
        for ((own, class), distance) in distances.indexed_iter_mut() {
            *distance = likeness.closest(other.n_classes() + own, class).0;
        }
        Ok(distances)
    }

    /// The classes in an order in which neighbours are alike, each with the angle that turns it to
    /// match the others. The order walks the tree of shortest distances that starts at `first`.
    pub(crate) fn by_likeness(&self, first: usize) -> Result<Vec<(usize, f64)>> {
        let (likeness, n_classes) =
            (self.likeness_of(&self.run.solution.images)?, self.n_classes());
        let (mut children, mut angles) = (vec![Vec::new(); n_classes], vec![0.0; n_classes]);
        // Each class that is not in the tree yet, with its distance and angle to the nearest that is.
        let others = (0..n_classes).filter(|&class| class != first);
        let mut waiting = Vec::from_iter(others.map(|class| (class, (f64::MAX, 0.0), first)));
        let mut newest = first;
        while !waiting.is_empty() {
            for (class, closest, parent) in &mut waiting {
                let found = likeness.closest(newest, *class);
                if found.0 < closest.0 {
                    (*closest, *parent) = (found, newest);
                }
            }
            waiting.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
            let Some((class, (_, angle), parent)) = waiting.pop() else { break };
            children[parent].push(class);
            (angles[class], newest) = (angles[parent] + angle, class);
        }
        let (mut order, mut next) = (Vec::new(), vec![first]);
        while let Some(class) = next.pop() {
            order.push((class, angles[class]));
            next.extend(children[class].iter().rev());
        }
        Ok(order)
    }
}
