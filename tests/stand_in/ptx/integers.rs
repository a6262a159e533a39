//! Instructions on integers and predicates, and those that move any type's bits.

use std::array::from_fn;

use super::statement::{Statement, take_comparison};
use super::warp::{Computation, Kind, Lanes, Type, each_lane};

/// `rule` gets each input extended from its type.
fn compute<const N: usize>(
    statement: &mut Statement,
    types: [Type; N],
    rule: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Option<Computation> {
    let (result, inputs) = statement.registers::<N>()?;
    Some(Box::new(move |warp| {
        let inputs = inputs.map(|input| &warp.registers[input]);
        let values = each_lane(|lane| rule(from_fn(|k| types[k].extend(inputs[k][lane]))));
        warp.set(result, |lane| values[lane]);
    }))
}

/// A `mov` that splits a register into several, or joins them. The low part is first.
fn repack(statement: &mut Statement, whole: Type) -> Option<Computation> {
    let (results, inputs) = (statement.vector(0)?, statement.vector(1)?);
    let bits = whole.bits / results.len().max(inputs.len()) as u32;
    let part = Type { kind: Kind::Unsigned, bits };
    Some(Box::new(move |warp| {
        let mut joined: Lanes<u64> = warp.registers[inputs[inputs.len() - 1]];
        for &input in inputs.iter().rev().skip(1) {
            let lower = warp.get(input, part);
            joined = each_lane(|lane| joined[lane] << bits | lower[lane]);
        }
        for (k, &result) in (0..).zip(&results) {
            warp.set(result, |lane| joined[lane] >> (k * bits));
        }
    }))
}

fn multiply(s: &mut Statement, of: Type) -> Option<Computation> {
    let part = s.take_any(&["lo", "hi", "wide"])?;
    let sum = if part == "wide" { Type { bits: 2 * of.bits, ..of } } else { of };
    match (s.name, part) {
        ("mul", "hi") => compute(s, [of; 2], move |[a, b]| {
            (of.number(a).wrapping_mul(of.number(b)) >> of.bits) as u64
        }),
        ("mul", _) => compute(s, [of; 2], |[a, b]| a.wrapping_mul(b)),
        (_, "hi") => None,
        _ => compute(s, [of, of, sum], |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
    }
}

fn shift_left(value: u64, by: u64) -> u64 {
    value.unbounded_shl(by as u32)
}

fn low_bits(count: u64) -> u64 {
    shift_left(1, count).wrapping_sub(1)
}

fn shift_right(of: Type, value: u64, by: u64) -> u64 {
    match of.kind {
        Kind::Signed => (value as i64).unbounded_shr(by as u32) as u64,
        _ => value.unbounded_shr(by as u32),
    }
}

fn bit_field(s: &mut Statement, of: Type) -> Option<Computation> {
    const BYTE: Type = Type { kind: Kind::Unsigned, bits: 8 };
    let unused = 64 - of.bits;
    match s.name {
        "popc" => compute(s, [of], |[a]| a.count_ones().into()),
        "clz" => compute(s, [of], move |[a]| (a.leading_zeros() - unused).into()),
        "brev" => compute(s, [of], move |[a]| a.reverse_bits() >> unused),
        "bfind" if of.kind == Kind::Unsigned => {
            let flip = if s.take("shiftamt") { of.bits - 1 } else { 0 };
            compute(s, [of], move |[a]| a.checked_ilog2().map_or(u32::MAX, |at| at ^ flip).into())
        }
        "bfe" => compute(s, [of, BYTE, BYTE], move |[a, at, count]| {
            let above = 64 - count.min(64);
            let field = shift_right(of, shift_left(shift_right(of, a, at), above), above);
            if count == 0 { 0 } else { field }
        }),
        "bfi" => compute(s, [of, of, BYTE, BYTE], |[field, into, at, count]| {
            let mask = shift_left(low_bits(count), at);
            into & !mask | shift_left(field, at) & mask
        }),
        "shf" => {
            s.take_any(&["wrap"])?;
            let is_left = s.take_any(&["l", "r"])? == "l";
            compute(s, [of; 3], move |[low, high, by]| {
                (high << 32 | low) >> if is_left { 32 - by % 32 } else { by % 32 }
            })
        }
        "prmt" => compute(s, [of; 3], |[low, high, choices]| {
            let bytes = (high << 32 | low).to_le_bytes();
            let chosen = [0, 4, 8, 12].map(|at| choices as usize >> at).map(|choice| {
                let byte = bytes[choice & 7];
                if choice & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
            });
            u32::from_le_bytes(chosen).into()
        }),
        _ => None,
    }
}

/// The instructions for which a float is only its bits.
pub fn decode_move(s: &mut Statement, of: Type) -> Option<Computation> {
    match s.name {
        "mov" if s.operands.iter().any(|operand| operand.starts_with('{')) => repack(s, of),
        "mov" => compute(s, [of], |[a]| a),
        // Generic addresses and global ones are the same.
        "cvta" => {
            s.take_any(&["to"]).and(s.take_any(&["global"]))?;
            compute(s, [of], |[a]| a)
        }
        "selp" => compute(s, [of, of, Type::PREDICATE], |[a, b, is]| if is == 1 { a } else { b }),
        _ => None,
    }
}

pub fn decode_conversion(s: &mut Statement, to: Type, from: Type) -> Option<Computation> {
    compute(s, [from], move |[a]| to.extend(a))
}

pub fn decode(s: &mut Statement, of: Type) -> Option<Computation> {
    // Flipping the sign bit gives signed values the order of unsigned ones.
    let sign = u64::from(of.kind == Kind::Signed) << 63;
    match s.name {
        "add" => compute(s, [of; 2], |[a, b]| a.wrapping_add(b)),
        "sub" => compute(s, [of; 2], |[a, b]| a.wrapping_sub(b)),
        "neg" => compute(s, [of], |[a]| a.wrapping_neg()),
        "abs" => compute(s, [of], |[a]| (a as i64).unsigned_abs()),
        "mul" | "mad" => multiply(s, of),
        // A GPU gives some value for a division by 0, and goes on.
        "div" => compute(s, [of; 2], move |[a, b]| {
            of.number(a).checked_div(of.number(b)).unwrap_or(-1) as u64
        }),
        "rem" => compute(s, [of; 2], move |[a, b]| {
            of.number(a).checked_rem(of.number(b)).unwrap_or(-1) as u64
        }),
        "min" => compute(s, [of; 2], move |[a, b]| (a ^ sign).min(b ^ sign) ^ sign),
        "max" => compute(s, [of; 2], move |[a, b]| (a ^ sign).max(b ^ sign) ^ sign),
        "and" => compute(s, [of; 2], |[a, b]| a & b),
        "or" => compute(s, [of; 2], |[a, b]| a | b),
        "xor" => compute(s, [of; 2], |[a, b]| a ^ b),
        "not" => compute(s, [of], |[a]| !a),
        "shl" => compute(s, [of, Type::U32], |[a, by]| shift_left(a, by)),
        "shr" => compute(s, [of, Type::U32], move |[a, by]| shift_right(of, a, by)),
        "setp" => {
            let [less, equal, greater, _] = take_comparison(s)?;
            compute(s, [of; 2], move |[a, b]| {
                let (a, b) = (a ^ sign, b ^ sign);
                (less & (a < b) | equal & (a == b) | greater & (a > b)).into()
            })
        }
        _ => bit_field(s, of),
    }
}
