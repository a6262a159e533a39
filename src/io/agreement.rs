//! How far two results agree on the frames that both have.

use ndarray::{Array2, Axis, s};

use super::counterparts::counterparts;
use super::result::ResultFile;
use crate::data::memory;
use crate::error::Result;

pub struct Agreement {
    /// For each frame of the first result, its label in the second, if it takes part in both.
    labels: Vec<Option<i32>>,
    /// The frames with each label in the first and each in the second. The last is that of no class.
    table: Array2<usize>,
}

fn n_pairs(count: &usize) -> f64 {
    0.5 * *count as f64 * (*count as f64 - 1.0)
}

impl Agreement {
    pub fn new(first: &ResultFile, second: &ResultFile) -> Result<Self> {
        let (own, other) = (first.labels()?, second.labels()?);
        let classes = [first.frame_classes()?, second.frame_classes()?];
        let label = |(frame, found): (usize, Option<usize>)| {
            found.filter(|&at| classes[0][frame] >= 0 && classes[1][at] >= 0).map(|at| other[at])
        };
        let labels =
            memory::collect(counterparts(first, second)?.into_iter().enumerate().map(label))?;
        let mut table = memory::zero_array((first.n_classes + 1, second.n_classes + 1))?;
        for (&own, other) in own.iter().zip(&labels) {
            let Some(other) = *other else { continue };
            let place = |label: i32, n_classes| usize::try_from(label).unwrap_or(n_classes);
            table[[place(own, first.n_classes), place(other, second.n_classes)]] += 1;
        }
        Ok(Self { labels, table })
    }

    /// The frames that take part in both.
    pub fn n_shared(&self) -> usize {
        self.table.sum()
    }

    /// The frames that are in a class in both, `[first's class, second's class]`.
    pub fn hits(&self) -> ndarray::ArrayView2<'_, usize> {
        self.table.slice(s![..-1, ..-1])
    }

    /// The frames that only the first puts in a class, and those that only the second does.
    pub fn lone_hits(&self) -> [usize; 2] {
        [self.table.slice(s![..-1, -1]).sum(), self.table.slice(s![-1, ..-1]).sum()]
    }

    /// For each class of the first, its partner in the second. The largest overlaps pair off first.
    pub fn partners(&self) -> Result<Vec<Option<usize>>> {
        let hits = self.hits();
        let mut pairs = memory::gather(hits.indexed_iter().filter(|(_, count)| **count > 0))?;
        pairs.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
        let (mut partners, mut is_taken) = (vec![None; hits.nrows()], vec![false; hits.ncols()]);
        for ((own, other), _) in pairs {
            if partners[own].is_none() && !is_taken[other] {
                (partners[own], is_taken[other]) = (Some(other), true);
            }
        }
        Ok(partners)
    }

    /// The adjusted Rand index of the hits: 1 if both group them alike, and 0 for what chance gives.
    pub fn rand_index(&self) -> f64 {
        let hits = self.hits();
        let together: f64 = hits.iter().map(n_pairs).sum();
        let [own, other] =
            [1, 0].map(|axis| hits.sum_axis(Axis(axis)).iter().map(n_pairs).sum::<f64>());
        let by_chance = own * other / n_pairs(&hits.sum()).max(1.0);
        let most = 0.5 * (own + other) - by_chance;
        if most > 0.0 { (together - by_chance) / most } else { 1.0 }
    }

    /// For each class of the second, whether most of its frames are in the first's `chosen` ones.
    pub fn matching(&self, chosen: &[bool]) -> Vec<bool> {
        let is_matching = |column: ndarray::ArrayView1<usize>| {
            let inside = column.iter().zip(chosen).filter(|pair| *pair.1).map(|pair| pair.0);
            2 * inside.sum::<usize>() > column.sum()
        };
        self.table.slice(s![.., ..-1]).columns().into_iter().map(is_matching).collect()
    }

    /// Of the shared frames: those in the first's `own` classes, in the second's `other`, and in both.
    pub fn selected(&self, own: &[bool], other: &[bool]) -> [usize; 3] {
        let mut counts = [0; 3];
        for ((row, column), &count) in self.table.indexed_iter() {
            let [a, b] = [own.get(row), other.get(column)].map(|mark| mark == Some(&true));
            counts
                .iter_mut()
                .zip([a, b, a && b])
                .for_each(|(sum, is)| *sum += usize::from(is) * count);
        }
        counts
    }

    /// Whether the second puts this frame of the first in one of these classes of its own.
    pub fn confirms(&self, frame: usize, classes: &[bool]) -> bool {
        self.labels[frame].is_some_and(|label| classes.get(label as usize) == Some(&true))
    }
}
