//! The driver's objects, and what every call goes through: the log, planned failures and faults.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, LazyLock, Mutex};

use crate::order::Clock;
use crate::ptx::{Heap, Kernel};

/// A `CUresult`.
pub type Code = u32;
pub const INVALID_VALUE: Code = 1;
pub const OUT_OF_MEMORY: Code = 2;
pub const NOT_FOUND: Code = 500;

pub type Handle = usize;

pub enum Failure {
    /// What a correct program may meet.
    Error(Code),
    /// The caller's mistake.
    Fault(String),
}

impl<Text: Into<String>> From<Text> for Failure {
    fn from(text: Text) -> Self {
        Self::Fault(text.into())
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

macro_rules! require {
    ($condition:expr) => {
        if !$condition {
            return Err(concat!("it requires ", stringify!($condition)).into());
        }
    };
}
pub(crate) use require;

pub struct Buffer {
    pub size: usize,
    pub last_use: Clock,
}

pub struct Pinned {
    /// Words, for their alignment.
    pub words: Vec<u128>,
    pub last_use: Clock,
}

pub struct Module {
    /// None for CUBIN.
    pub kernels: Option<HashMap<String, Arc<Kernel>>>,
    pub last_use: Clock,
}

/// A copy that the host has not yet waited for.
pub struct Transfer {
    pub host_address: usize,
    /// What the host's memory must hold until then.
    pub untouched: Vec<u8>,
    /// What it holds afterwards, if this is a download.
    pub delivery: Option<Vec<u8>>,
    pub time: Clock,
}

#[derive(Default)]
pub struct Driver {
    last_handle: Handle,
    calls: HashMap<&'static str, u64>,
    /// To the one context.
    pub references: usize,
    /// What the host has waited for.
    pub host: Clock,
    /// The end of every kernel so far.
    pub launched: Clock,
    pub streams: HashMap<Handle, Clock>,
    pub events: HashMap<Handle, Clock>,
    pub modules: HashMap<Handle, Module>,
    /// Each one's module and name.
    pub functions: HashMap<Handle, (Handle, String)>,
    pub heap: Heap,
    /// By device address.
    pub buffers: HashMap<u64, Buffer>,
    pub most_allocated: usize,
    /// By host address.
    pub pinned: HashMap<usize, Pinned>,
    pub transfers: Vec<Transfer>,
}

impl Driver {
    pub fn new_handle(&mut self) -> Handle {
        self.last_handle += 1;
        self.last_handle
    }

    /// Gives the time of a new piece of work.
    pub fn enqueue(&mut self, stream: Handle) -> Outcome<Clock> {
        let clock = self.streams.get_mut(&stream).ok_or("no such stream")?;
        clock.learn(&self.host);
        clock.tick(stream);
        Ok(clock.clone())
    }

    /// Notes that work at time `now` uses the buffer which holds an address.
    pub fn use_buffer(&mut self, address: u64, now: &Clock) -> Outcome {
        let buffer = self.buffers.get_mut(&Heap::start_of(address)).ok_or("no such buffer")?;
        require!(buffer.last_use.move_to(now));
        Ok(())
    }

    fn planned_failure(&mut self, name: &'static str) -> Option<Code> {
        let plan = std::env::var("STAND_IN_FAIL").ok()?;
        let (from, code) = plan.strip_prefix(name)?.strip_prefix(' ')?.split_once(' ')?;
        let times = self.calls.entry(name).or_default();
        *times += 1;
        (*times >= from.parse().unwrap()).then(|| code.parse().unwrap())
    }
}

thread_local! {
    pub static HAS_CONTEXT: Cell<bool> = const { Cell::new(false) };
}

pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(format!("STAND_IN_{name}")).map_or(default, |value| value.parse().unwrap())
}

pub fn is_idle() -> bool {
    setting("IDLE", 0) == 1
}

pub fn log(line: impl std::fmt::Display) {
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
        let path = std::env::var_os("STAND_IN_LOG")?;
        Some(File::options().create(true).append(true).open(path).unwrap())
    });
    if let Some(mut file) = FILE.as_ref() {
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

pub fn call(name: &'static str, work: impl FnOnce(&mut Driver) -> Outcome) -> Code {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
    let driver = &mut *DRIVER.lock().unwrap();
    log(name);
    driver.planned_failure(name).unwrap_or_else(|| match work(driver) {
        Ok(()) => 0,
        Err(Failure::Error(code)) => code,
        Err(Failure::Fault(what)) => {
            log(format_args!("FAULT {name}: {what}"));
            eprintln!("FAULT {name}: {what}");
            INVALID_VALUE
        }
    })
}

pub fn call_in_context(name: &'static str, work: impl FnOnce(&mut Driver) -> Outcome) -> Code {
    call(name, |driver| {
        require!(HAS_CONTEXT.get());
        work(driver)
    })
}
