//! An instruction's text, taken apart for the files that give it a meaning.
//!
//! Those take the modifiers that they understand, and give None for what they do not know.

use std::collections::{HashMap, HashSet};

use super::warp::{Register, Type};

pub const THREAD_INDEX: Register = 0;
pub const GROUP_INDEX: Register = 1;

/// What the operands of one kernel stand for.
pub struct Names {
    /// Such as `%r` for `%r1` and `%r2`.
    pub families: HashSet<String>,
    /// The addresses of parameters and shared variables.
    pub variables: HashMap<String, u64>,
    /// What each register holds at the start.
    pub initial: Vec<u64>,
    registers: HashMap<String, Register>,
}

fn literal(text: &str) -> Option<u64> {
    match text.trim_end_matches('U').split_at_checked(2) {
        Some(("0f" | "0d" | "0x", digits)) => u64::from_str_radix(digits, 16).ok(),
        _ => text.trim_end_matches('U').parse::<i128>().ok().map(|value| value as u64),
    }
}

impl Names {
    pub fn new() -> Self {
        let registers = [("%tid.x".into(), THREAD_INDEX), ("%ctaid.x".into(), GROUP_INDEX)].into();
        let families = ["_".into()].into();
        Self { families, variables: HashMap::new(), initial: vec![0; 2], registers }
    }

    pub fn register(&mut self, operand: &str) -> Option<Register> {
        if !self.registers.contains_key(operand) {
            let family = operand.trim_end_matches(|last: char| last.is_ascii_digit());
            let is_declared = self.families.contains(family) || self.families.contains(operand);
            let constant = self.variables.get(operand).copied().or_else(|| literal(operand));
            self.initial.push(constant.or(is_declared.then_some(u64::MAX))?);
            self.registers.insert(operand.into(), self.initial.len() - 1);
        }
        Some(self.registers[operand])
    }
}

pub struct Statement<'a> {
    pub name: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<&'a str>,
    names: &'a mut Names,
}

impl<'a> Statement<'a> {
    /// From such as `ld.global.v2.f32 {%f1, %f2}, [%rd3+8]`.
    pub fn new(text: &'a str, names: &'a mut Names) -> Self {
        let (opcode, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let mut modifiers: Vec<_> = opcode.split('.').collect();
        let mut is_in_vector = false;
        let operands = rest.split(|letter| {
            is_in_vector = letter == '{' || is_in_vector && letter != '}';
            letter == ',' && !is_in_vector
        });
        let operands = operands.map(str::trim).collect();
        Self { name: modifiers.remove(0), modifiers, operands, names }
    }

    /// Takes the first modifier that is among these.
    pub fn take_any(&mut self, known: &[&str]) -> Option<&'a str> {
        let at = self.modifiers.iter().position(|modifier| known.contains(modifier))?;
        Some(self.modifiers.remove(at))
    }

    pub fn take(&mut self, modifier: &str) -> bool {
        self.take_any(&[modifier]).is_some()
    }

    /// Takes the last type.
    pub fn take_type(&mut self) -> Option<Type> {
        let at = self.modifiers.iter().rposition(|name| Type::named(name).is_some())?;
        Type::named(self.modifiers.remove(at))
    }

    /// The result and the `N` inputs, if those are all its operands.
    pub fn registers<const N: usize>(&mut self) -> Option<(Register, [Register; N])> {
        let registers = self.operands.iter().map(|operand| self.names.register(operand));
        let registers: Vec<_> = registers.collect::<Option<_>>()?;
        Some((registers[0], registers[1..].try_into().ok()?))
    }

    /// The registers of an operand such as `{%f1, %f2}`, or of a plain one.
    pub fn vector(&mut self, operand: usize) -> Option<Vec<Register>> {
        let parts = self.operands.get(operand)?.trim_matches(['{', '}']).split(',');
        parts.map(|part| self.names.register(part.trim())).collect()
    }

    /// The register and the offset of an operand such as `[%rd3+8]`.
    pub fn address(&mut self, operand: usize) -> Option<(Register, u64)> {
        let inside = self.operands.get(operand)?.strip_prefix('[')?.strip_suffix(']')?;
        let (base, offset) = inside.split_once('+').unwrap_or((inside, "0"));
        Some((self.names.register(base)?, literal(offset)?))
    }
}

/// Which outcomes make a `setp` true, in the order less, equal, greater, and not a number.
pub fn take_comparison(statement: &mut Statement) -> Option<[bool; 4]> {
    let name = *statement.modifiers.first()?;
    let true_for = match name.strip_suffix('u').unwrap_or(name) {
        "lt" => "<",
        "le" => "<=",
        "eq" => "=",
        "ne" => "<>",
        "ge" => ">=",
        "gt" => ">",
        "num" => "<=>",
        "nan" => "",
        _ => return None,
    };
    statement.take(name);
    let [less, equal, greater] = ['<', '=', '>'].map(|sign| true_for.contains(sign));
    Some([less, equal, greater, name.ends_with('u') || name == "nan"])
}
