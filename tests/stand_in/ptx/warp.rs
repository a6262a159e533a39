//! The registers of 32 threads, which take each instruction together.

pub const WIDTH: usize = 32;
pub type Lanes<T> = [T; WIDTH];

/// An index among a warp's registers. Constants have registers too.
pub type Register = usize;

/// An instruction that touches only registers.
pub type Computation = Box<dyn Fn(&mut Warp) + Send + Sync>;

/// How an instruction takes a register's low bits. The bits above them mean nothing.
#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

impl Type {
    pub const PREDICATE: Self = Self { kind: Kind::Unsigned, bits: 1 };
    pub const U32: Self = Self { kind: Kind::Unsigned, bits: 32 };

    pub fn named(name: &str) -> Option<Self> {
        let (kind, bits) = match name.split_at_checked(1)? {
            ("p", "red") => return Some(Self::PREDICATE),
            ("b" | "u", bits @ ("8" | "16" | "32" | "64")) => (Kind::Unsigned, bits),
            ("s", bits @ ("8" | "16" | "32" | "64")) => (Kind::Signed, bits),
            ("f", bits @ ("32" | "64")) => (Kind::Float, bits),
            _ => return None,
        };
        Some(Self { kind, bits: bits.parse().ok()? })
    }

    pub fn bytes(self) -> usize {
        self.bits as usize / 8
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// Widens a value to 64 bits, by its sign if it has one.
    pub fn extend(self, value: u64) -> u64 {
        let sign = u64::from(self.kind == Kind::Signed) << (self.bits - 1);
        ((value & self.mask()) ^ sign).wrapping_sub(sign)
    }

    /// The integer that an extended value stands for.
    pub fn number(self, value: u64) -> i128 {
        if self.kind == Kind::Signed { (value as i64).into() } else { value.into() }
    }
}

/// Unlike `array::from_fn`, this compiles to vector instructions, with no copy of the result.
#[inline(always)]
pub fn each_lane<T: Copy + Default>(value: impl Fn(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); WIDTH];
    for (lane, place) in values.iter_mut().enumerate() {
        *place = value(lane);
    }
    values
}

/// The lanes whose bits are set.
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

pub struct Warp {
    pub registers: Vec<Lanes<u64>>,
    /// A bit for each thread that takes the present instruction.
    pub active: u32,
}

impl Warp {
    pub fn get(&self, register: Register, of: Type) -> Lanes<u64> {
        each_lane(|lane| of.extend(self.registers[register][lane]))
    }

    pub fn set(&mut self, register: Register, value: impl Fn(usize) -> u64) {
        let values = &mut self.registers[register];
        if self.active == u32::MAX {
            values.iter_mut().enumerate().for_each(|(lane, place)| *place = value(lane));
        } else {
            lanes_of(self.active).for_each(|lane| values[lane] = value(lane));
        }
    }

    /// A bit for each thread whose predicate is true.
    pub fn holds(&self, predicate: Register) -> u32 {
        let values = &self.registers[predicate];
        values.iter().rev().fold(0, |mask, &value| mask << 1 | value as u32 & 1)
    }
}
