//! Short vectors whose lanes are the parts of an image under a symmetry, and products of their rows.
//!
//! The compiler turns these plain arrays into registers inside [`vectorised`].

use std::ops::{Add, Mul, Sub};

use bytemuck::Zeroable;

/// Rows of either factor in a tile of [`products`]: twelve sums and four factors fill AVX2's registers.
const TILE: (usize, usize) = (3, 4);

/// Whether the code is compiled for a CPU that multiplies and adds in one step.
#[derive(Clone, Copy)]
pub struct Fused(bool);

/// Runs an `#[inline(always)]` closure, compiled for this CPU's vectors.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce(Fused) -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = pulp::x86::V3::try_new() {
        return avx2.vectorize(
            #[inline(always)]
            || work(Fused(true)),
        );
    }
    work(Fused(cfg!(target_arch = "aarch64")))
}

pub trait Lanes: Copy + Zeroable {
    /// `self + a · b`
    fn add_product(self, a: Self, b: Self, fused: Fused) -> Self;
}

macro_rules! lanes {
    ($name:ident, $float:ty, $n:literal) => {
        #[derive(Clone, Copy, Zeroable)]
        #[repr(align(32))]
        pub struct $name(pub [$float; $n]);

        impl $name {
            pub const ZERO: Self = Self::splat(0.0);

            #[inline(always)]
            pub const fn splat(value: $float) -> Self {
                Self([value; $n])
            }

            #[inline(always)]
            pub fn from_fn(value: impl Fn(usize) -> $float) -> Self {
                let mut lanes = Self::ZERO;
                for lane in 0..$n {
                    lanes.0[lane] = value(lane);
                }
                lanes
            }

            /// The lanes in another order.
            #[inline(always)]
            pub fn pick(self, lanes: [usize; $n]) -> Self {
                Self::from_fn(|lane| self.0[lanes[lane]])
            }

            #[inline(always)]
            pub fn sum(self) -> $float {
                self.0.iter().sum()
            }
        }

        impl Lanes for $name {
            #[inline(always)]
            fn add_product(self, a: Self, b: Self, fused: Fused) -> Self {
                if !fused.0 {
                    return self + a * b;
                }
                Self::from_fn(
                    #[inline(always)]
                    |lane| a.0[lane].mul_add(b.0[lane], self.0[lane]),
                )
            }
        }

        lanes!($name: Add add, Sub sub, Mul mul);
    };
    ($name:ident: $($operator:ident $method:ident),+) => {$(
        impl $operator for $name {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|lane| self.0[lane].$method(other.0[lane]))
            }
        }
    )+};
}

lanes!(Eight, f32, 8);
lanes!(Four, f64, 4);

/// Unlike `f64::max`, this is one instruction.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Rows that start `stride` apart.
#[derive(Clone, Copy)]
pub struct Rows<'a, V> {
    pub values: &'a [V],
    pub stride: usize,
}

impl<'a, V> Rows<'a, V> {
    #[inline(always)]
    fn row(self, row: usize, length: usize) -> &'a [V] {
        &self.values[row * self.stride..][..length]
    }
}

/// `out[i][j] = finish(Σ left[i][k] · right[j][k])` in each lane, over `k < depth`. A row of `out`
/// is `stride` long, and is set at least as far as `wanted(i)`, which must not grow with `i`.
pub fn products<V: Lanes>(
    [left, right]: [Rows<V>; 2],
    depth: usize,
    (out, stride): (&mut [V], usize),
    wanted: impl Fn(usize) -> usize,
    finish: impl Fn(V) -> V,
) {
    vectorised(
        #[inline(always)]
        |fused| {
            for (first, out) in (0..).step_by(TILE.0).zip(out.chunks_mut(TILE.0 * stride)) {
                // A tile at the edge repeats its last row or column.
                let (last, n_columns) = (out.len() / stride - 1, wanted(first));
                let rows = [0, 1.min(last), last];
                let left = rows.map(|i| left.row(first + i, depth));
                for column in (0..n_columns).step_by(TILE.1) {
                    let columns = [0, 1, 2, 3].map(|j| (column + j).min(n_columns - 1));
                    let sums = tile(fused, left, columns.map(|j| right.row(j, depth)), depth);
                    for i in 0..TILE.0 {
                        for j in 0..TILE.1 {
                            out[rows[i] * stride + columns[j]] = finish(sums[i][j]);
                        }
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn tile<V: Lanes>(
    fused: Fused,
    left: [&[V]; TILE.0],
    right: [&[V]; TILE.1],
    depth: usize,
) -> [[V; TILE.1]; TILE.0] {
    let mut sums = [[V::zeroed(); TILE.1]; TILE.0];
    assert!(left.iter().chain(&right).all(|row| row.len() == depth));
    for k in 0..depth {
        for j in 0..TILE.1 {
            for i in 0..TILE.0 {
                sums[i][j] = sums[i][j].add_product(left[i][k], right[j][k], fused);
            }
        }
    }
    sums
}
