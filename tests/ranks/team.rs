//! Threads that stand for ranks, and what they are given to do.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{io, thread};

use emc2d::Plan;
use ndarray::{ArrayD, Axis};

use crate::mixture::{Mixture, Recipe};

/// A rank that waits this long for another fails the test.
const TIME_OUT: Duration = Duration::from_secs(120);

pub const FRAMES: usize = 240;
/// Where each rank's frames end.
pub const TWO: &[usize] = &[71, FRAMES];
pub const THREE: &[usize] = &[150, 150, FRAMES];

pub static PLAIN: LazyLock<Mixture> =
    LazyLock::new(|| Mixture::new(&Recipe::new(&[130, 110], 200.0)));
pub static UNDER_BACKGROUND: LazyLock<Mixture> = LazyLock::new(|| {
    Mixture::new(&Recipe { background_photons: 100.0, ..Recipe::new(&[130, 110], 200.0) })
});

pub type Options<'a> = &'a [(&'a str, &'a str)];

pub struct Rank {
    pub number: usize,
    pub frames: Range<usize>,
    pub values_summed: Arc<AtomicUsize>,
    to: Vec<Sender<Vec<f64>>>,
    from: Vec<Receiver<Vec<f64>>>,
}

impl Rank {
    pub fn into_sum(self) -> impl FnMut(&mut [f64]) -> io::Result<()> + Send {
        let caller = thread::current().id();
        move |values| {
            assert_eq!(thread::current().id(), caller);
            assert!(values.len() <= 1 << 16);
            self.values_summed.fetch_add(values.len(), Ordering::Relaxed);
            self.to.iter().for_each(|rank| drop(rank.send(values.to_vec())));
            values.fill(0.0);
            for rank in &self.from {
                let part = rank.recv_timeout(TIME_OUT).map_err(io::Error::other)?;
                assert_eq!(part.len(), values.len());
                values.iter_mut().zip(part).for_each(|(sum, value)| *sum += value);
            }
            Ok(())
        }
    }

    pub fn join(self, mut plan: Plan) -> Plan {
        let (number, n_ranks) = (self.number as i64, self.to.len() as i64);
        plan.set_sum_callback(number, n_ranks, self.into_sum()).unwrap();
        plan
    }

    /// A small plan with this rank's frames. A rank that has none never sets any.
    pub fn plan(self, mixture: &Mixture, options: Options) -> Plan {
        let mut plan = mixture.without_frames(Plan::new(3, 12).unwrap(), &[("threads", "1")]);
        options.iter().for_each(|&(name, value)| plan.set(name, value).unwrap());
        if !self.frames.is_empty() {
            plan.set_frames(mixture.frames_in(self.frames.clone())).unwrap();
        }
        self.join(plan)
    }
}

/// Runs `work` on a rank for each of `ends`.
pub fn on_ranks<T: Send>(ends: &[usize], work: impl Fn(usize, Rank) -> T + Sync) -> Vec<T> {
    let mut ranks: Vec<Rank> = (0..ends.len())
        .map(|number| Rank {
            number,
            frames: number.checked_sub(1).map_or(0, |before| ends[before])..ends[number],
            values_summed: Arc::default(),
            to: Vec::new(),
            from: Vec::new(),
        })
        .collect();
    for (from, to) in (0..ends.len()).flat_map(|from| (0..ends.len()).map(move |to| (from, to))) {
        let (sender, receiver) = channel();
        ranks[from].to.push(sender);
        ranks[to].from.push(receiver);
    }
    thread::scope(|scope| {
        let threads: Vec<_> =
            ranks.into_iter().map(|rank| scope.spawn(|| work(rank.number, rank))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// An array of values for each frame, from all ranks.
pub fn joined(plans: &mut [Plan], name: &str) -> ArrayD<f64> {
    let parts: Vec<_> = plans.iter_mut().map(|plan| plan.array(name).unwrap()).collect();
    ndarray::concatenate(Axis(0), &parts.iter().map(|part| part.view()).collect::<Vec<_>>())
        .unwrap()
}

/// Relative to the largest value.
#[track_caller]
pub fn assert_close(found: &ArrayD<f64>, expected: &ArrayD<f64>, tolerance: f64, what: &str) {
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let largest = |values: &ArrayD<f64>| values.fold(0.0, |most: f64, value| most.max(value.abs()));
    let (error, size) = (largest(&(found - expected)), largest(expected));
    assert!(
        found.sum().is_finite() && error <= tolerance * size,
        "{what} is off by {error} of {size}"
    );
}
