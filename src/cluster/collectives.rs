//! Sums, gathers and checks over all ranks.
//!
//! Every method but the plain accessors is collective, and belongs inside [`Cluster::together`].
//! In a cluster of one they exchange nothing and change no bit.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Sender, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use super::channel::{CHUNK, Channel, Transport, fingerprint};
use super::node::Node;
use crate::data::{Frames, memory};
use crate::error::{Result, error};

/// Values that a worker lends out to be added up, while it waits for the reply.
struct Request {
    values: *mut [f64],
    reply: SyncSender<Result<()>>,
}

// SAFETY: only the receiver uses the values, until it has replied or dropped the request.
unsafe impl Send for Request {}

#[derive(Clone)]
enum Link {
    Alone,
    Direct(Arc<Mutex<Channel>>),
    Relayed(Sender<Request>),
}

#[derive(Clone)]
pub struct Cluster {
    rank: usize,
    n_ranks: usize,
    node: Node,
    link: Link,
}

fn lock(line: &Mutex<Channel>) -> Result<MutexGuard<'_, Channel>> {
    match line.try_lock() {
        Ok(line) => Ok(line),
        // A line whose transport panicked has marked itself as broken.
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err(error!(Busy, "the plan is busy with a sum")),
    }
}

impl Cluster {
    pub const ALONE: Self = Self { rank: 0, n_ranks: 1, node: Node::OWN, link: Link::Alone };

    /// Checks that the ranks are numbered 0 to `n_ranks - 1`, and finds those on this node.
    pub fn connect(rank: i64, n_ranks: i64, transport: Transport) -> Result<Self> {
        let line = Channel::open(rank, n_ranks, transport)?;
        if n_ranks == 1 {
            return Ok(Self::ALONE);
        }
        let (rank, n_ranks) = (rank as usize, n_ranks as usize);
        let cluster =
            Self { rank, n_ranks, node: Node::OWN, link: Link::Direct(Arc::new(line.into())) };
        let addresses = cluster.together("connect", || cluster.table(Node::address()))?;
        Ok(Self { node: Node::among(&addresses, rank), ..cluster })
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn n_ranks(&self) -> usize {
        self.n_ranks
    }

    pub fn is_alone(&self) -> bool {
        self.n_ranks == 1
    }

    pub fn node(&self) -> Node {
        self.node
    }

    /// Runs `work` on every rank. If it fails on one, wherever that is, it fails on all.
    pub fn together<T>(&self, call: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Link::Direct(line) = &self.link else { return work() };
        lock(line)?.enter(call);
        match panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(outcome) => lock(line)?.leave(outcome),
            Err(payload) => {
                let fault = error!(Internal, "a fault in emc2d, which is worth reporting");
                let _ = lock(line)?.leave::<()>(Err(fault));
                panic::resume_unwind(payload)
            }
        }
    }

    /// A stand-in for a worker thread, and a task that makes its sums until it is dropped. Hosts
    /// expect MPI and their callbacks to run on the thread that called the library.
    pub fn relay(&self) -> (Self, impl FnOnce()) {
        let (sender, requests) = mpsc::channel::<Request>();
        let link = if self.is_alone() { Link::Alone } else { Link::Relayed(sender) };
        let serve = move || {
            while let Some(request) = crate::host::wait_for(&requests) {
                // SAFETY: the worker is waiting in `add`, where it holds the values exclusively.
                let _ = request.reply.send(self.add(unsafe { &mut *request.values }));
            }
        };
        (Self { link, ..*self }, serve)
    }

    /// Replaces each value with its sum over the ranks, the same bits on all. A transport may add in
    /// another order on each rank, so rank 0 then hands its sums round.
    pub fn sum(&self, values: &mut [f64]) -> Result<()> {
        self.add(values)?;
        if self.rank > 0 {
            values.fill(0.0);
        }
        self.add(values)
    }

    /// Half of that work. It is enough where only one rank adds to each value, or only one reads it.
    pub fn add(&self, values: &mut [f64]) -> Result<()> {
        match &self.link {
            Link::Alone => Ok(()),
            Link::Direct(line) => lock(line)?.sum(values),
            Link::Relayed(sender) => {
                let (reply, outcome) = sync_channel(1);
                drop(sender.send(Request { values, reply }));
                outcome.recv().map_err(|_| error!(Internal, "a sum panicked"))?
            }
        }
    }

    pub fn totals<const N: usize>(&self, mut values: [f64; N]) -> Result<[f64; N]> {
        self.sum(&mut values).map(|()| values)
    }

    pub fn total(&self, value: f64) -> Result<f64> {
        Ok(self.totals([value])?[0])
    }

    pub fn count(&self, count: usize) -> Result<usize> {
        let mut count = [count as f64];
        self.add(&mut count).map(|()| count[0] as usize)
    }

    pub fn any(&self, holds: bool) -> Result<bool> {
        Ok(self.count(holds.into())? > 0)
    }

    /// Every rank's row.
    fn table<const N: usize>(&self, own: [f64; N]) -> Result<Vec<[f64; N]>> {
        let mut rows = vec![[0.0; N]; self.n_ranks];
        rows[self.rank] = own;
        self.add(rows.as_flattened_mut()).map(|()| rows)
    }

    /// Where this rank's `count` items lie among those of all ranks, and how many those are.
    pub fn place(&self, count: usize) -> Result<(Range<usize>, usize)> {
        let counts = self.table([count as f64])?;
        let before = |rank: usize| counts[..rank].iter().map(|[count]| *count as usize).sum();
        Ok((before(self.rank)..before(self.rank + 1), before(self.n_ranks)))
    }

    /// The values of all ranks in their order, and where this rank's are. A rank that passes no
    /// way to `narrow` them gets none, and never holds more than a chunk.
    pub fn gather_as<T: Copy + Into<f64>>(
        &self,
        own: &[T],
        narrow: Option<fn(f64) -> T>,
    ) -> Result<(Vec<T>, Range<usize>)> {
        let (place, length) = self.place(own.len())?;
        let mut all = Vec::new();
        memory::reserve(&mut all, narrow.map_or(0, |_| length))?;
        for start in (0..length).step_by(CHUNK) {
            let value =
                |at: usize| own.get(at.wrapping_sub(place.start)).map_or(0.0, |&v| v.into());
            let mut chunk = memory::collect((start..length.min(start + CHUNK)).map(value))?;
            self.add(&mut chunk)?;
            if let Some(narrow) = narrow {
                all.extend(chunk.into_iter().map(narrow));
            }
        }
        Ok((all, place))
    }

    pub fn gather(&self, own: &[f64]) -> Result<(Vec<f64>, Range<usize>)> {
        self.gather_as(own, Some(std::convert::identity))
    }

    /// The texts of all ranks, joined.
    pub fn gather_text(&self, own: &str) -> Result<String> {
        let (bytes, _) = self.gather_as(own.as_bytes(), Some(|byte| byte as u8))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Rank 0's text.
    pub fn first_text(&self, own: &str) -> Result<String> {
        self.gather_text(if self.rank == 0 { own } else { "" })
    }

    /// Fails on a rank whose statements, one on each line, are not rank 0's.
    pub fn require_same(&self, own: &str) -> Result<()> {
        match own.lines().zip(self.first_text(own)?.lines()).find(|(own, first)| own != first) {
            Some((own, first)) => Err(error!(State, "{own}, but on rank 0 {first}")),
            None => Ok(()),
        }
    }

    /// Rank 0's values, unless all ranks have the same bits already.
    pub fn first_if_different(&self, own: &[f64]) -> Result<Option<Vec<f64>>> {
        if self.is_alone() {
            return Ok(None);
        }
        let prints = self.table([fingerprint(own.iter().map(|value| value.to_bits()))])?;
        if prints.iter().all(|print| *print == prints[0]) {
            return Ok(None);
        }
        Ok(Some(self.gather(if self.rank == 0 { own } else { &[] })?.0))
    }

    /// The checksum that one process with the frames of all ranks would find.
    pub fn checksum(&self, own: &Frames) -> Result<u64> {
        let earlier = self.place(own.n_entries())?.0.start;
        let ends = self.in_turn(own.checksum_start(), |sum| own.checksum_ends(sum, earlier))?;
        self.in_turn(ends, |sum| own.checksum_entries(sum))
    }

    /// Passes a word from rank to rank, each of which applies `step`, and returns the last one's.
    fn in_turn(&self, mut word: u64, step: impl Fn(u64) -> u64) -> Result<u64> {
        for rank in 0..self.n_ranks {
            let own = if rank == self.rank { step(word) } else { 0 };
            let [high, low] =
                self.totals([own >> 32, own & 0xffff_ffff].map(|half| half as f64))?;
            word = (high as u64) << 32 | low as u64;
        }
        Ok(word)
    }
}
