//! Sixteen floats as one value on every instruction set, so that each kernel is written once.
//!
//! A kernel is an `#[inline(always)]` function whose first argument is an [`Isa`]. It is called
//! through [`vectorised!`], which compiles it for each level and picks one at run time.

use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable, cast};
use pulp::Simd;

use crate::data::memory;
use crate::error::{Result, error};

pub const LANES: usize = 16;

/// A [`Vector`] in memory: one cache line.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);
}

pub fn floats(lines: &[Lanes]) -> &[f32] {
    bytemuck::cast_slice(lines)
}

pub fn floats_mut(lines: &mut [Lanes]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lines)
}

/// Lines that hold `length` floats, and one more so that a load may start at any of them.
pub fn padded_lines(length: usize) -> Result<Vec<Lanes>> {
    memory::zeros(length.div_ceil(LANES) + 1)
}

/// Makes a work buffer at least `length` long. Its contents are then arbitrary.
pub fn grow<T: Zeroable>(buffer: &mut Vec<T>, length: usize) -> Result<()> {
    if buffer.len() < length {
        *buffer = Vec::new();
        *buffer = memory::zeros(length)?;
    }
    Ok(())
}

/// Makes a work buffer so long, with arbitrary contents. It keeps its room unless much is spare.
pub fn resize<T: Zeroable + Copy>(buffer: &mut Vec<T>, length: usize) -> Result<()> {
    if !(length..=length + length / 4).contains(&buffer.capacity()) {
        *buffer = Vec::new();
        *buffer = memory::zeros(length + length / 8)?;
    }
    buffer.resize(length, T::zeroed());
    Ok(())
}

/// Asks for a cache line ahead of its use. The address need not be valid.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 CPU has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

pub trait Isa: Simd {
    /// The registers that hold [`LANES`] floats.
    type Parts: Pod + AsRef<[Self::f32s]> + AsMut<[Self::f32s]>;

    #[inline(always)]
    fn splat(self, value: f32) -> Vector<Self> {
        let mut parts = Self::Parts::zeroed();
        parts.as_mut().fill(self.splat_f32s(value));
        Vector { isa: self, parts }
    }

    #[inline(always)]
    fn load(self, line: &Lanes) -> Vector<Self> {
        Vector { isa: self, parts: cast(line.0) }
    }

    /// The first [`LANES`] values, wherever they start.
    #[inline(always)]
    fn load_from(self, values: &[f32]) -> Vector<Self> {
        Vector { isa: self, parts: cast(*values.first_chunk::<LANES>().expect("a padded buffer")) }
    }

    /// Each lane's four values side by side.
    #[inline(always)]
    fn interleave(self, lines: [Lanes; 4]) -> [[f32; 4]; LANES] {
        let mut quads = [[0.0; 4]; LANES];
        for (lane, quad) in quads.iter_mut().enumerate() {
            *quad = [lines[0].0[lane], lines[1].0[lane], lines[2].0[lane], lines[3].0[lane]];
        }
        quads
    }

    /// `values[index]` and `values[index + 1]` for each lane's index.
    ///
    /// # Safety
    /// Every `index + 1` must be inside `values`, and under 2³¹.
    #[inline(always)]
    unsafe fn gather_pairs(self, values: &[f32], indices: &[u32; LANES]) -> [Vector<Self>; 2] {
        let (mut first, mut second) = (Lanes::ZERO, Lanes::ZERO);
        for (lane, &index) in indices.iter().enumerate() {
            // SAFETY: the caller's promise.
            let pair = unsafe { values.get_unchecked(index as usize..index as usize + 2) };
            (first.0[lane], second.0[lane]) = (pair[0], pair[1]);
        }
        [self.load(&first), self.load(&second)]
    }
}

impl Isa for pulp::Scalar {
    type Parts = [f32; LANES];
}

#[cfg(target_arch = "aarch64")]
impl Isa for pulp::aarch64::Neon {
    type Parts = [Self::f32s; 4];
}

#[cfg(target_arch = "x86_64")]
impl Isa for pulp::x86::V3 {
    type Parts = [Self::f32s; 2];
}

#[cfg(target_arch = "x86_64")]
impl Isa for pulp::x86::V4 {
    type Parts = [Self::f32s; 1];

    #[inline(always)]
    unsafe fn gather_pairs(self, values: &[f32], indices: &[u32; LANES]) -> [Vector<Self>; 2] {
        use std::arch::x86_64::{__m256i, __m512, _mm512_i32gather_pd, _mm512_permutex2var_ps};
        let [low, high]: [__m256i; 2] = cast(*indices);
        let evens: [u32; LANES] =
            const { [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30] };
        let odds: [u32; LANES] =
            const { [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31] };
        // SAFETY: `self` proves AVX-512, and the caller that the pairs are in bounds.
        unsafe {
            let low: __m512 = cast(_mm512_i32gather_pd::<4>(low, values.as_ptr().cast()));
            let high: __m512 = cast(_mm512_i32gather_pd::<4>(high, values.as_ptr().cast()));
            [
                Vector { isa: self, parts: cast(_mm512_permutex2var_ps(low, cast(evens), high)) },
                Vector { isa: self, parts: cast(_mm512_permutex2var_ps(low, cast(odds), high)) },
            ]
        }
    }
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy)]
pub enum SimdLevel {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    Portable(pulp::Scalar),
}

impl SimdLevel {
    /// Best first.
    pub fn available() -> impl Iterator<Item = Self> {
        let found = [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Self::Neon),
            Some(Self::Portable(pulp::Scalar)),
        ];
        found.into_iter().flatten()
    }

    /// `auto` takes the best.
    pub fn named(name: &str) -> Result<Self> {
        Self::available().find(|simd| name == "auto" || simd.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::available().map(Self::name).collect();
            error!(Unsupported, "simd: this CPU has no {name}, only {}", names.join(", "))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable(_) => "portable",
        }
    }
}

/// `vectorised!(simd, kernel(a, b))` calls `kernel(isa, a, b)`, compiled for that level.
macro_rules! vectorised {
    ($simd:expr, $kernel:ident $(::<$($generic:tt),+>)? ($($argument:expr),* $(,)?)) => {{
        use $crate::backend::cpu::simd::SimdLevel;
        macro_rules! on {
            ($isa:ident) => {
                pulp::Simd::vectorize($isa, #[inline(always)] || $kernel $(::<$($generic),+>)? ($isa, $($argument),*))
            };
        }
        match $simd {
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx512(isa) => on!(isa),
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx2(isa) => on!(isa),
            #[cfg(target_arch = "aarch64")]
            SimdLevel::Neon(isa) => on!(isa),
            SimdLevel::Portable(isa) => on!(isa),
        }
    }};
}
pub(super) use vectorised;

#[derive(Clone, Copy)]
pub struct Vector<S: Isa> {
    isa: S,
    parts: S::Parts,
}

/// Applies an expression to each register of the vectors named.
macro_rules! each_part {
    ($first:ident $(, $other:ident)* => |$isa:ident| $body:expr) => {{
        let mut result = $first;
        let $isa = $first.isa;
        for part in 0..result.parts.as_ref().len() {
            let $first = $first.parts.as_ref()[part];
            $(let $other = $other.parts.as_ref()[part];)*
            result.parts.as_mut()[part] = $body;
        }
        result
    }};
}

macro_rules! binary {
    ($($visibility:vis $name:ident = $operation:ident;)+) => {$(
        #[inline(always)]
        $visibility fn $name(self, b: Self) -> Self {
            let a = self;
            each_part!(a, b => |isa| isa.$operation(a, b))
        }
    )+};
}

/// The same, on the bits as unsigned integers.
macro_rules! bitwise {
    ($($name:ident = $operation:ident;)+) => {$(
        #[inline(always)]
        fn $name(self, b: Self) -> Self {
            let a = self;
            each_part!(a, b => |isa| cast(isa.$operation(cast(a), cast(b))))
        }
    )+};
}

impl<S: Isa> Add for Vector<S> {
    type Output = Self;
    binary! { add = add_f32s; }
}

impl<S: Isa> Sub for Vector<S> {
    type Output = Self;
    binary! { sub = sub_f32s; }
}

impl<S: Isa> Mul for Vector<S> {
    type Output = Self;
    binary! { mul = mul_f32s; }
}

/// Adding this leaves a small number's nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;
const MANTISSA: u32 = 0x007f_ffff;
const ONE: u32 = 0x3f80_0000;

impl<S: Isa> Vector<S> {
    binary! {
        pub max = max_f32s;
        pub min = min_f32s;
    }

    bitwise! {
        add_bits = add_u32s;
        sub_bits = sub_u32s;
        and_bits = and_u32s;
        shift_left = wrapping_dyn_shl_u32s;
        shift_right = wrapping_dyn_shr_u32s;
    }

    #[inline(always)]
    fn bits(self, bits: u32) -> Self {
        self.isa.splat(f32::from_bits(bits))
    }

    #[inline(always)]
    pub fn line(self) -> Lanes {
        Lanes(cast(self.parts))
    }

    #[inline(always)]
    pub fn store_to(self, values: &mut [f32]) {
        values[..LANES].copy_from_slice(&self.line().0);
    }

    /// `self · b + c`
    #[inline(always)]
    pub fn mul_add(self, b: Self, c: Self) -> Self {
        let a = self;
        each_part!(a, b, c => |isa| isa.mul_add_e_f32s(a, b, c))
    }

    /// `c - self · b`
    #[inline(always)]
    pub fn mul_sub_from(self, b: Self, c: Self) -> Self {
        let a = self;
        each_part!(a, b, c => |isa| isa.negate_mul_add_e_f32s(a, b, c))
    }

    /// `value` where `self >= limit`, and 0 elsewhere.
    #[inline(always)]
    pub fn keep_from(self, limit: Self, value: Self) -> Self {
        let a = self;
        each_part!(a, limit, value => |isa| isa.select_f32s(isa.greater_than_or_equal_f32s(a, limit), value, isa.splat_f32s(0.0)))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        let mut total = self.parts.as_ref()[0];
        for &part in &self.parts.as_ref()[1..] {
            total = self.isa.add_f32s(total, part);
        }
        self.isa.reduce_sum_f32s(total)
    }

    #[inline(always)]
    pub fn greatest(self) -> f32 {
        let mut greatest = self.parts.as_ref()[0];
        for &part in &self.parts.as_ref()[1..] {
            greatest = self.isa.max_f32s(greatest, part);
        }
        self.isa.reduce_max_f32s(greatest)
    }

    /// The nearest integer, below 2²² in size.
    #[inline(always)]
    pub fn round(self) -> Self {
        self + self.isa.splat(ROUNDER) - self.isa.splat(ROUNDER)
    }

    /// Whole numbers from 0 to 2²³ - 1, as integers.
    #[inline(always)]
    pub fn to_indices(self) -> [u32; LANES] {
        cast((self + self.isa.splat(8_388_608.0)).and_bits(self.bits(MANTISSA)).parts)
    }

    /// `1 / self` for positive normal numbers, by Newton's method, which is faster than dividing.
    #[inline(always)]
    pub fn recip(self) -> Self {
        let mut guess = self.bits(0x7ef3_11c7).sub_bits(self);
        for _ in 0..3 {
            guess = self.mul_sub_from(guess, self.isa.splat(1.0)).mul_add(guess, guess);
        }
        guess
    }

    #[inline(always)]
    fn polynomial<const N: usize>(self, highest_first: [f32; N]) -> Self {
        let mut value = self.isa.splat(highest_first[0]);
        for &coefficient in &highest_first[1..] {
            value = value.mul_add(self, self.isa.splat(coefficient));
        }
        value
    }

    /// Splits a positive normal number into `m · 2^e`, with `m` from `least` to twice that.
    #[inline(always)]
    pub fn split_exponent(self, least: f32) -> (Self, Self) {
        let shifted = self.add_bits(self.bits(ONE - least.to_bits()));
        let mantissa = shifted.and_bits(self.bits(MANTISSA)).add_bits(self.isa.splat(least));
        let exponent = shifted.shift_right(self.bits(23)).add_bits(self.isa.splat(ROUNDER));
        (mantissa, exponent - self.isa.splat(ROUNDER + 127.0))
    }

    /// For positive normal numbers.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let (mantissa, exponent) = self.split_exponent(std::f32::consts::FRAC_1_SQRT_2);
        let x = mantissa - self.isa.splat(1.0);
        // A least-squares fit of (ln(1 + x) - x) / x² at Chebyshev nodes.
        let tail = x.polynomial([
            0.090_042_025,
            -0.142_577_95,
            0.148_064_6,
            -0.165_750_47,
            0.199_731_05,
            -0.250_016_1,
            0.333_336_6,
            -0.499_999_94,
        ]);
        exponent.mul_add(self.isa.splat(std::f32::consts::LN_2), (x * x).mul_add(tail, x))
    }

    /// For numbers up to 80. It gives 0 below -60, which keeps slow subnormals out of later sums.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let least = self.isa.splat(-60.0);
        let power = self.max(least) * self.isa.splat(std::f32::consts::LOG2_E);
        let whole = power + self.isa.splat(ROUNDER);
        let fraction = power - (whole - self.isa.splat(ROUNDER));
        // A least-squares fit of 2^x at Chebyshev nodes.
        let value = fraction.polynomial([
            0.001_339_086_7,
            0.009_666_374,
            0.055_503_57,
            0.240_223_48,
            std::f32::consts::LN_2,
            1.0,
        ]);
        self.keep_from(least, value.add_bits(whole.shift_left(self.bits(23))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(always)]
    fn functions<S: Isa>(isa: S, x: f32) -> [f32; 3] {
        let x = isa.splat(x);
        [x.ln().line().0[3], x.recip().line().0[7], (isa.splat(0.0) - x).exp().line().0[15]]
    }

    #[test]
    fn ln_recip_and_exp_match_float64() {
        for simd in SimdLevel::available() {
            for step in -3000..3000 {
                let x = 1.0213f32.powi(step);
                let [ln, recip, exp] = vectorised!(simd, functions(x)).map(f64::from);
                let x = f64::from(x);
                assert!((ln - x.ln()).abs() < 2e-7 * x.ln().abs().max(1.0), "ln {x}");
                assert!((recip * x - 1.0).abs() < 2e-7, "1 / {x}");
                assert!(
                    (exp - (-x).exp()).abs() <= (5e-7 + 2e-7 * x) * (-x).exp() + 1e-26,
                    "exp -{x}"
                );
            }
        }
    }
}
