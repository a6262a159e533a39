//! How ranks stay in step. Each sum, and the end of each call, starts with a roll call of a fixed
//! length. A rank that has failed answers the next one with its error, so none waits for it.

use crate::data::frames::mix;
use crate::error::{Error, ErrorKind, Result, bail, ensure, error};

/// Replaces each value with its sum over the ranks.
pub type Transport = Box<dyn FnMut(&mut [f64]) -> Result<()> + Send>;

/// Values in one exchange (512 KiB), which bounds the transport's buffers and fits its counts.
pub const CHUNK: usize = 1 << 16;
const MAX_RANKS: f64 = (CHUNK - 1) as f64;

/// Tells values apart, in a number that a double holds exactly.
pub fn fingerprint(words: impl Iterator<Item = u64>) -> f64 {
    (words.fold(1, mix) >> 12) as f64
}

pub fn text_fingerprint(text: &str) -> f64 {
    fingerprint(text.bytes().map(u64::from))
}

/// One rank's answer to a roll call.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Answer {
    /// The fingerprint of what it is about to do, or of its error's message.
    subject: f64,
    /// How many calls it is inside.
    depth: f64,
    /// Its error's code, or 0.
    code: f64,
    message_length: f64,
}

pub struct Channel {
    rank: usize,
    n_ranks: usize,
    transport: Transport,
    /// The collective calls that this rank is inside, the outermost first.
    calls: Vec<&'static str>,
    /// A failure that all ranks know of, and the depth of the call that it ends. Until then every
    /// sum returns it. At depth 0 it is the transport's own, and lasts.
    failure: Option<(usize, Error)>,
}

impl Channel {
    /// The sums' lengths here do not depend on the claims, so every rank hears of a wrong one.
    pub fn open(rank: i64, n_ranks: i64, mut transport: Transport) -> Result<Self> {
        let mut found = [1.0];
        transport(&mut found)?;
        let [found] = found;
        ensure!(
            found.fract() == 0.0 && (1.0..=MAX_RANKS).contains(&found),
            Argument,
            "a 1 from each rank adds up to {found}, but there must be 1 to {MAX_RANKS} ranks"
        );
        let size = found as usize;
        let mut claims = vec![0.0; size + 1];
        if (0..size as i64).contains(&rank) {
            claims[rank as usize] = 1.0;
        }
        claims[size] = f64::from(n_ranks != size as i64);
        transport(&mut claims)?;
        ensure!(
            claims.pop() == Some(0.0),
            Argument,
            "the sum runs over {size} ranks, but not all gave that as n_ranks; this one gave {n_ranks}"
        );
        if let Some(unclaimed) = claims.iter().position(|&claims| claims == 0.0) {
            bail!(
                Argument,
                "none of the {size} ranks gave {unclaimed} as its number; this one gave {rank}"
            );
        }
        Ok(Self { rank: rank as usize, n_ranks: size, transport, calls: Vec::new(), failure: None })
    }

    pub fn enter(&mut self, call: &'static str) {
        self.calls.push(call);
    }

    pub fn leave<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let outcome = match (&self.failure, outcome) {
            // It came from the shared failure, and may say more by now.
            (Some(_), Err(cause)) => Err(cause),
            (_, outcome) => self.roll_call(0, outcome.as_ref().err()).and(outcome),
        };
        self.failure.take_if(|(depth, _)| *depth >= self.calls.len());
        self.calls.pop();
        outcome
    }

    pub fn sum(&mut self, values: &mut [f64]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        self.roll_call(values.len(), None)?;
        self.exchange(values)
    }

    fn fail(&mut self, depth: usize, cause: Error) -> Result<()> {
        self.failure = Some((depth, cause.clone()));
        Err(cause)
    }

    fn exchange(&mut self, values: &mut [f64]) -> Result<()> {
        // Set beforehand, so that it holds after a panic too.
        let cut =
            "an earlier sum over the ranks failed: set the communicator or the callback again";
        self.failure = Some((0, error!(State, "{cut}")));
        let sent = values.chunks_mut(CHUNK).try_for_each(&mut self.transport);
        sent.map_err(|cause| cause.at(format_args!("rank {}", self.rank)))?;
        self.failure = None;
        Ok(())
    }

    /// Succeeds if no rank has failed, and all are about to add up `length` values in one call.
    fn roll_call(&mut self, length: usize, own: Option<&Error>) -> Result<()> {
        if let Some((_, cause)) = &self.failure {
            return Err(cause.clone());
        }
        let call = self.calls.last().copied().unwrap_or_default();
        let subject = own.map_or_else(|| format!("{call} {length}"), Error::to_string);
        let mut answers = vec![<Answer as bytemuck::Zeroable>::zeroed(); self.n_ranks];
        answers[self.rank] = Answer {
            subject: text_fingerprint(&subject),
            depth: self.calls.len() as f64,
            code: own.map_or(0.0, |cause| f64::from(cause.kind() as u8)),
            message_length: subject.len() as f64,
        };
        self.exchange(bytemuck::cast_slice_mut(&mut answers))?;

        let dissenter = answers.iter().position(|answer| answer.subject != answers[0].subject);
        let kind = |rank: usize| ErrorKind::from_code(answers[rank].code as u8);
        // A cancel says less than any other failure.
        let failed = (0..self.n_ranks)
            .filter_map(|rank| Some((rank, kind(rank)?)))
            .min_by_key(|&(_, kind)| kind == ErrorKind::Cancelled);
        let Some((rank, kind)) = failed else {
            let Some(other) = dissenter else { return Ok(()) };
            let cause = error!(
                State,
                "ranks 0 and {other} are out of step, and this one is in {call}: every rank must make the same collective calls"
            );
            return self.fail(1, cause);
        };

        let mut message = vec![0.0; answers[rank].message_length as usize];
        if rank == self.rank {
            message = subject.bytes().map(f64::from).collect();
        }
        self.exchange(&mut message)?;
        let bytes: Vec<u8> = message.into_iter().map(|byte| byte as u8).collect();
        let cause = Error::new(kind, String::from_utf8_lossy(&bytes));
        let depth = answers.iter().map(|answer| answer.depth as usize).min().unwrap_or(0);
        // What every rank says is no one rank's fault.
        let cause = if dissenter.is_some() { cause.at(format_args!("rank {rank}")) } else { cause };
        self.fail(depth, cause)
    }
}
