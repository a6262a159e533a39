//! What a kernel can address, and the loads, stores and atomic operations that do.

use super::statement::Statement;
use super::warp::{Kind, Register, Type, Warp, lanes_of};

/// Fills memory before its first use. It makes a NaN of any float, and an index far out of bounds.
pub const UNWRITTEN: u8 = 0xff;

/// A device address is a buffer's number, above so many bits for a place in that buffer.
const PLACE_BITS: u32 = 40;

/// The device's global memory. No address is used twice.
#[derive(Default)]
pub struct Heap(Vec<Vec<u8>>);

impl Heap {
    pub fn start_of(address: u64) -> u64 {
        address >> PLACE_BITS << PLACE_BITS
    }

    pub fn add(&mut self, bytes: Vec<u8>) -> u64 {
        self.0.push(bytes);
        (self.0.len() as u64) << PLACE_BITS
    }

    pub fn remove(&mut self, address: u64) {
        self.0[(address >> PLACE_BITS) as usize - 1] = Vec::new();
    }

    pub fn bytes(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let buffer = self.0.get_mut(((address >> PLACE_BITS) as usize).checked_sub(1)?)?;
        let place = (address - Self::start_of(address)) as usize;
        buffer.get_mut(place..place + size)
    }
}

#[derive(Clone, Copy)]
enum Space {
    Arguments,
    Shared,
    Global,
}

/// As one group sees it.
pub struct Memory<'a> {
    pub arguments: Vec<u8>,
    pub shared: Vec<u8>,
    pub heap: &'a mut Heap,
}

impl Memory<'_> {
    fn bytes(&mut self, space: Space, address: u64, size: usize) -> Option<&mut [u8]> {
        let place = address as u32 as usize;
        match space {
            // Sizes are powers of 2.
            _ if place & (size - 1) != 0 => None,
            Space::Arguments => self.arguments.get_mut(place..place + size),
            Space::Shared => self.shared.get_mut(place..place + size),
            Space::Global => self.heap.bytes(address, size),
        }
    }
}

/// Gives the new value from the type, the old value and the operands.
type Update = fn(Type, u64, [u64; 2]) -> u64;

enum Operation {
    Load(Vec<Register>),
    Store(Vec<Register>),
    Atomic { old: Option<Register>, operands: [Register; 2], update: Update },
}

pub struct Access {
    operation: Operation,
    space: Space,
    element: Type,
    base: Register,
    offset: u64,
}

fn take_update(s: &mut Statement, of: Type) -> Option<Update> {
    let name = s.take_any(&["add", "min", "max", "and", "or", "xor", "exch", "cas"])?;
    Some(match name {
        // Sums of floats would depend on the order, and the kernels make none.
        _ if of.kind == Kind::Float => return None,
        "add" => |_, old, [a, _]| old.wrapping_add(a),
        "min" => |of, old, [a, _]| of.number(old).min(of.number(a)) as u64,
        "max" => |of, old, [a, _]| of.number(old).max(of.number(a)) as u64,
        "and" => |_, old, [a, _]| old & a,
        "or" => |_, old, [a, _]| old | a,
        "xor" => |_, old, [a, _]| old ^ a,
        "exch" => |_, _, [a, _]| a,
        _ => |_, old, [expected, new]| if old == expected { new } else { old },
    })
}

fn read<const SIZE: usize>(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..SIZE].copy_from_slice(&bytes[..SIZE]);
    u64::from_le_bytes(word)
}

fn write<const SIZE: usize>(bytes: &mut [u8], value: u64) {
    bytes[..SIZE].copy_from_slice(&value.to_le_bytes()[..SIZE]);
}

impl Access {
    pub fn decode(s: &mut Statement, element: Type) -> Option<Self> {
        let space = match s.take_any(&["param", "shared", "global"])? {
            "param" => Space::Arguments,
            "shared" => Space::Shared,
            _ => Space::Global,
        };
        // There are no caches, and the operands show a vector's length.
        s.take_any(&["nc", "volatile"]);
        s.take_any(&["v2", "v4"]);
        let at = usize::from(matches!(s.name, "ld" | "atom"));
        let (base, offset) = s.address(at)?;
        let operation = match s.name {
            "ld" => Operation::Load(s.vector(0)?),
            "st" => Operation::Store(s.vector(1)?),
            _ => Operation::Atomic {
                old: if s.name == "atom" { Some(s.vector(0)?[0]) } else { None },
                operands: [s.vector(at + 1)?[0], s.vector(s.operands.len() - 1)?[0]],
                update: take_update(s, element)?,
            },
        };
        Some(Self { operation, space, element, base, offset })
    }

    pub fn run(&self, warp: &mut Warp, memory: &mut Memory) -> Result<(), String> {
        match self.element.bytes() {
            1 => self.run_sized::<1>(warp, memory),
            2 => self.run_sized::<2>(warp, memory),
            4 => self.run_sized::<4>(warp, memory),
            _ => self.run_sized::<8>(warp, memory),
        }
    }

    fn run_sized<const SIZE: usize>(
        &self,
        warp: &mut Warp,
        memory: &mut Memory,
    ) -> Result<(), String> {
        let (registers, element) = (&mut warp.registers, self.element);
        let size = match &self.operation {
            Operation::Load(vector) | Operation::Store(vector) => SIZE * vector.len(),
            Operation::Atomic { .. } => SIZE,
        };
        for lane in lanes_of(warp.active) {
            let address = registers[self.base][lane].wrapping_add(self.offset);
            let Some(bytes) = memory.bytes(self.space, address, size) else {
                return Err(format!("address {address:#x} is out of bounds, or misaligned"));
            };
            match &self.operation {
                Operation::Load(vector) => {
                    for (&register, bytes) in vector.iter().zip(bytes.chunks_exact(SIZE)) {
                        registers[register][lane] = element.extend(read::<SIZE>(bytes));
                    }
                }
                Operation::Store(vector) => {
                    for (&register, bytes) in vector.iter().zip(bytes.chunks_exact_mut(SIZE)) {
                        write::<SIZE>(bytes, registers[register][lane]);
                    }
                }
                Operation::Atomic { old, operands, update } => {
                    let held = element.extend(read::<SIZE>(bytes));
                    let operands = operands.map(|operand| element.extend(registers[operand][lane]));
                    write::<SIZE>(bytes, update(element, held, operands));
                    if let Some(old) = *old {
                        registers[old][lane] = held;
                    }
                }
            }
        }
        Ok(())
    }
}
