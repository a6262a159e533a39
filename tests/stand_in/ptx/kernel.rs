//! A decoded kernel, and the order in which its threads run.

use std::array::from_fn;
use std::collections::BTreeMap;

use super::memory::{Access, Heap, Memory, UNWRITTEN};
use super::statement::{GROUP_INDEX, THREAD_INDEX};
use super::warp::{Computation, Register, WIDTH, Warp};

pub enum Action {
    Compute(Computation),
    Access(Access),
    /// To the instruction with that index.
    Branch(usize),
    Barrier,
    Return,
}

pub struct Instruction {
    pub text: String,
    /// A predicate, and the value for which a thread takes the action.
    pub guard: Option<(Register, bool)>,
    pub action: Action,
}

#[derive(Default)]
pub struct Kernel {
    pub group_size: u32,
    pub arguments_size: usize,
    /// Where in the arguments the buffers' addresses are.
    pub pointers: Vec<usize>,
    pub shared_size: usize,
    pub initial_registers: Vec<u64>,
    pub instructions: Vec<Instruction>,
}

/// The lanes of a warp, by the index of their next instruction.
type Paths = BTreeMap<usize, u32>;

fn join(paths: &mut Paths, at: usize, lanes: u32) {
    if lanes != 0 {
        *paths.entry(at).or_default() |= lanes;
    }
}

impl Kernel {
    pub fn run(&self, n_groups: u32, arguments: &[u8], heap: &mut Heap) -> Result<(), String> {
        let new_warp = |first: u32| {
            let mut registers: Vec<_> =
                self.initial_registers.iter().map(|&value| [value; WIDTH]).collect();
            registers[THREAD_INDEX] = from_fn(|lane| u64::from(first) + lane as u64);
            Warp { registers, active: 0 }
        };
        let mut warps: Vec<_> = (0..self.group_size).step_by(WIDTH).map(new_warp).collect();
        let mut memory = Memory { arguments: arguments.into(), shared: Vec::new(), heap };
        for group in 0..n_groups {
            memory.shared = vec![UNWRITTEN; self.shared_size];
            for warp in &mut warps {
                warp.registers[GROUP_INDEX] = [group.into(); WIDTH];
            }
            let ran = self.run_group(&mut warps, &mut memory);
            ran.map_err(|what| format!("group {group}: {what}"))?;
            // One order or the other is likely to show a missing barrier.
            warps.reverse();
        }
        Ok(())
    }

    /// Takes each warp in turn as far as the next barrier.
    fn run_group(&self, warps: &mut [Warp], memory: &mut Memory) -> Result<(), String> {
        let mut start = 0;
        loop {
            let stops = warps.iter_mut().map(|warp| self.run_warp(warp, start, memory));
            let stops: Vec<Paths> = stops.collect::<Result<_, _>>()?;
            let Some((&after, _)) = stops.iter().flatten().next() else { return Ok(()) };
            if stops.iter().any(|stop| stop.get(&after) != Some(&u32::MAX)) {
                return Err("only some threads reach a barrier".into());
            }
            start = after;
        }
    }

    /// Gives the lanes that wait at barriers. Those furthest behind always go first, so that lanes
    /// which have parted soon meet again.
    fn run_warp(
        &self,
        warp: &mut Warp,
        start: usize,
        memory: &mut Memory,
    ) -> Result<Paths, String> {
        let (mut paths, mut waiting) = (Paths::from([(start, u32::MAX)]), Paths::new());
        while let Some((mut at, mut lanes)) = paths.pop_first() {
            let mut next_path = paths.keys().next().copied().unwrap_or(usize::MAX);
            while lanes != 0 && at < next_path {
                let Instruction { text, guard, action } = &self.instructions[at];
                at += 1;
                warp.active = match *guard {
                    Some((predicate, true)) => lanes & warp.holds(predicate),
                    Some((predicate, false)) => lanes & !warp.holds(predicate),
                    None => lanes,
                };
                match action {
                    _ if warp.active == 0 => {}
                    Action::Compute(compute) => compute(warp),
                    Action::Access(access) => {
                        access.run(warp, memory).map_err(|what| format!("{text}: {what}"))?;
                    }
                    &Action::Branch(to) if warp.active == lanes => at = to,
                    &Action::Branch(to) => {
                        join(&mut paths, to, warp.active);
                        (lanes, next_path) = (lanes & !warp.active, next_path.min(to));
                    }
                    Action::Barrier => {
                        join(&mut waiting, at, warp.active);
                        lanes &= !warp.active;
                    }
                    Action::Return => lanes &= !warp.active,
                }
            }
            join(&mut paths, at, lanes);
        }
        Ok(waiting)
    }
}
