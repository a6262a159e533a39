//! Instructions on floats. All are worked out in float64, and then rounded to their type.

use std::array::from_fn;

use super::statement::{Statement, take_comparison};
use super::warp::{Computation, Kind, Lanes, Register, Type, Warp, each_lane};

/// How an instruction reads and writes floats.
#[derive(Clone, Copy)]
struct Format {
    is_single: bool,
    /// Smaller float32 values become 0.
    least: f32,
    /// None rounds to the nearest.
    directed: Option<fn(f64) -> f32>,
    /// Results are held between 0 and 1.
    saturates: bool,
}

fn round_down(exact: f64) -> f32 {
    let nearest = exact as f32;
    if f64::from(nearest) > exact { nearest.next_down() } else { nearest }
}

impl Format {
    fn take(s: &mut Statement, of: Type) -> Option<Self> {
        let is_single = of.bits == 32;
        let directed: Option<fn(f64) -> f32> =
            match s.take_any(&["rn", "approx", "full", "rm", "rp", "rz"]) {
                Some("rm" | "rp" | "rz") if !is_single => return None,
                Some("rm") => Some(round_down),
                Some("rp") => Some(|exact| -round_down(-exact)),
                Some("rz") => Some(|exact| round_down(exact.abs()).copysign(exact as f32)),
                _ => None,
            };
        let least = if s.take("ftz") { f32::MIN_POSITIVE } else { 0.0 };
        Some(Self { is_single, least, directed, saturates: s.take("sat") })
    }

    fn flush(self, value: f32) -> f32 {
        if value.abs() < self.least { 0f32.copysign(value) } else { value }
    }

    /// Applies a rule to the values of `N` registers.
    #[inline(always)]
    fn read<const N: usize, T: Copy + Default>(
        self,
        warp: &Warp,
        inputs: [Register; N],
        rule: impl Fn([f64; N]) -> T,
    ) -> Lanes<T> {
        let inputs = inputs.map(|input| &warp.registers[input]);
        if self.is_single {
            let single = |bits: u64| self.flush(f32::from_bits(bits as u32)).into();
            each_lane(|lane| rule(from_fn(|k| single(inputs[k][lane]))))
        } else {
            each_lane(|lane| rule(from_fn(|k| f64::from_bits(inputs[k][lane]))))
        }
    }

    fn write(self, warp: &mut Warp, register: Register, values: &mut Lanes<f64>) {
        if self.saturates {
            *values = values.map(|value| if value > 0.0 { value.min(1.0) } else { 0.0 });
        }
        if let Some(round) = self.directed {
            *values = values.map(|value| round(value).into());
        }
        if self.is_single {
            warp.set(register, |lane| self.flush(values[lane] as f32).to_bits().into());
        } else {
            warp.set(register, |lane| values[lane].to_bits());
        }
    }

    fn compute<const N: usize>(
        self,
        statement: &mut Statement,
        rule: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
    ) -> Option<Computation> {
        let (result, inputs) = statement.registers()?;
        Some(Box::new(move |warp| self.write(warp, result, &mut self.read(warp, inputs, &rule))))
    }

    fn compare(self, statement: &mut Statement) -> Option<Computation> {
        let true_for = take_comparison(statement)?;
        let (result, inputs) = statement.registers()?;
        Some(Box::new(move |warp| {
            let outcomes =
                self.read(warp, inputs, |[a, b]| a.partial_cmp(&b).map_or(3, |is| is as i8 + 1));
            warp.set(result, |lane| true_for[outcomes[lane] as usize].into());
        }))
    }
}

/// A `cvt` from or to a float.
pub fn decode_conversion(s: &mut Statement, to: Type, from: Type) -> Option<Computation> {
    let to_whole: fn(f64) -> f64 = match s.take_any(&["rni", "rzi", "rmi", "rpi"]) {
        Some("rni") => f64::round_ties_even,
        Some("rzi") => f64::trunc,
        Some("rmi") => f64::floor,
        Some(_) => f64::ceil,
        None => |value| value,
    };
    let writing = Format::take(s, to)?;
    let reading = Format { is_single: from.bits == 32, ..writing };
    let (result, [input]) = s.registers()?;
    let greatest = i128::from(to.mask() >> u32::from(to.kind == Kind::Signed));
    let least = greatest - i128::from(to.mask());
    Some(Box::new(move |warp| {
        let mut values = match from.kind {
            Kind::Float => reading.read(warp, [input], |[value]| to_whole(value)),
            Kind::Signed => warp.get(input, from).map(|value| value as i64 as f64),
            Kind::Unsigned => warp.get(input, from).map(|value| value as f64),
        };
        match to.kind {
            Kind::Float => writing.write(warp, result, &mut values),
            _ => warp.set(result, |lane| (values[lane] as i128).clamp(least, greatest) as u64),
        }
    }))
}

pub fn decode(s: &mut Statement, of: Type) -> Option<Computation> {
    let format = Format::take(s, of)?;
    match s.name {
        "add" => format.compute(s, |[a, b]| a + b),
        "sub" => format.compute(s, |[a, b]| a - b),
        "mul" => format.compute(s, |[a, b]| a * b),
        "div" => format.compute(s, |[a, b]| a / b),
        // The product of two float32 values is exact in float64.
        "fma" if format.is_single => format.compute(s, |[a, b, c]| a * b + c),
        "fma" => format.compute(s, |[a, b, c]| a.mul_add(b, c)),
        "neg" => format.compute(s, |[a]| -a),
        "abs" => format.compute(s, |[a]| a.abs()),
        "copysign" => format.compute(s, |[sign, a]| a.copysign(sign)),
        "min" => format.compute(s, |[a, b]| a.min(b)),
        "max" => format.compute(s, |[a, b]| a.max(b)),
        "rcp" => format.compute(s, |[a]| a.recip()),
        "sqrt" => format.compute(s, |[a]| a.sqrt()),
        "rsqrt" => format.compute(s, |[a]| a.sqrt().recip()),
        "ex2" => format.compute(s, |[a]| a.exp2()),
        "lg2" => format.compute(s, |[a]| a.log2()),
        "sin" => format.compute(s, |[a]| a.sin()),
        "cos" => format.compute(s, |[a]| a.cos()),
        "setp" => format.compare(s),
        _ => None,
    }
}
