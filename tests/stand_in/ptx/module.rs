//! Reads a module's text into its kernels.

use std::collections::HashMap;
use std::sync::Arc;

use super::kernel::{Action, Instruction, Kernel};
use super::memory::Access;
use super::statement::{Names, Statement};
use super::warp::{Kind, Type, WIDTH};
use super::{floats, integers};

const MOST_SHARED_BYTES: usize = 48 << 10;

/// The index of the instruction after each label.
type Labels<'a> = HashMap<&'a str, usize>;

/// Places a variable such as `.align 8 .b8 name[64]` after `end`, which it moves on.
fn place(declaration: &str, end: &mut usize, names: &mut Names) -> Option<usize> {
    let words: Vec<_> = declaration.split_whitespace().collect();
    let word_after = |first| words.windows(2).find(|pair| pair[0] == first).map(|pair| pair[1]);
    let element = words.iter().find_map(|word| Type::named(word.strip_prefix('.')?))?.bytes();
    let last = words.last()?;
    let (name, length) = last.trim_end_matches(']').split_once('[').unwrap_or((last, "1"));
    // After `.ptr`, the alignment is that of what it points to.
    let alignment = word_after(".align").filter(|_| !words.contains(&".ptr"));
    let start = end.next_multiple_of(alignment.map_or(Some(element), |text| text.parse().ok())?);
    *end = start + element * length.parse::<usize>().ok()?;
    names.variables.insert(name.into(), start as u64);
    Some(start)
}

fn declare(directive: &str, kernel: &mut Kernel, names: &mut Names) -> Option<()> {
    let (kind, rest) = directive.split_once(char::is_whitespace)?;
    match kind {
        ".param" => {
            let start = place(rest, &mut kernel.arguments_size, names)?;
            // Every parameter is a structure or a pointer.
            kernel.pointers.extend((!rest.contains('[')).then_some(start));
        }
        ".shared" => drop(place(rest, &mut kernel.shared_size, names)?),
        ".reg" => {
            let listed = rest.split([' ', '\t', ',']).filter_map(|name| name.split('<').next());
            names.families.extend(listed.filter(|name| !name.is_empty()).map(String::from));
        }
        ".pragma" => {}
        _ => return None,
    }
    Some(())
}

fn decode_action(s: &mut Statement, labels: &Labels) -> Option<Action> {
    s.take("uni");
    match s.name {
        "bra" => return Some(Action::Branch(*labels.get(s.operands[0])?)),
        "bar" => return (s.take("sync") && s.operands == ["0"]).then_some(Action::Barrier),
        "ret" => return Some(Action::Return),
        _ => {}
    }
    let of = s.take_type()?;
    let computation = match s.name {
        "ld" | "st" | "atom" | "red" => return Access::decode(s, of).map(Action::Access),
        "mov" | "cvta" | "selp" => integers::decode_move(s, of),
        "cvt" => match s.take_type()? {
            to if [to.kind, of.kind].contains(&Kind::Float) => floats::decode_conversion(s, to, of),
            to => integers::decode_conversion(s, to, of),
        },
        _ if of.kind == Kind::Float => floats::decode(s, of),
        _ => integers::decode(s, of),
    };
    computation.map(Action::Compute)
}

fn decode(text: &str, names: &mut Names, labels: &Labels) -> Option<Instruction> {
    let (guard, rest) = match text.strip_prefix('@') {
        Some(guarded) => {
            let (predicate, rest) = guarded.split_once(char::is_whitespace)?;
            let register = names.register(predicate.trim_start_matches('!'))?;
            (Some((register, !predicate.starts_with('!'))), rest.trim_start())
        }
        None => (None, text),
    };
    let mut statement = Statement::new(rest, names);
    let action = decode_action(&mut statement, labels)?;
    statement.modifiers.is_empty().then(|| Instruction { text: text.into(), guard, action })
}

/// From `name(parameters) .maxntid 256, 1, 1 { body }`.
fn parse_entry(entry: &str) -> Result<(String, Arc<Kernel>), String> {
    let parts: Vec<_> = entry.splitn(4, ['(', ')', '{']).collect();
    let [name, parameters, limits, body] = parts[..] else {
        return Err(format!("unknown entry {entry}"));
    };
    let (mut kernel, mut names) = (Kernel::default(), Names::new());
    let mut limits = limits.split([' ', '\n', ',']).skip_while(|&word| word != ".maxntid");
    let group_size = limits.nth(1).and_then(|size| size.parse().ok());
    let group_size = group_size.filter(|size| size % WIDTH as u32 == 0);
    kernel.group_size = group_size.ok_or(format!("{name} declares no group of whole warps"))?;

    let (mut labels, mut texts) = (Labels::new(), Vec::new());
    let body = body.split_once("\n}").map_or(body, |(body, _)| body);
    for piece in parameters.split(',').chain(body.split_inclusive([';', ':'])) {
        // Inner scopes matter only to registers that are written before they are read.
        let text = piece.trim_start_matches(['{', '}', ' ', '\t', '\n']).trim_end();
        let text = text.trim_end_matches(';');
        if let Some(label) = text.strip_suffix(':') {
            labels.insert(label, texts.len());
        } else if text.starts_with('.') {
            let declared = declare(text, &mut kernel, &mut names);
            declared.ok_or_else(|| format!("{name}: unknown declaration {text}"))?;
        } else if !text.is_empty() {
            texts.push(text);
        }
    }
    if kernel.shared_size > MOST_SHARED_BYTES {
        return Err(format!("{name} declares {} bytes of shared memory", kernel.shared_size));
    }
    for text in texts {
        let decoded = decode(text, &mut names, &labels);
        kernel.instructions.push(decoded.ok_or(format!("{name}: unknown instruction {text}"))?);
    }
    kernel.initial_registers = names.initial;
    Ok((name.into(), Arc::new(kernel)))
}

pub fn parse(text: &str) -> Result<HashMap<String, Arc<Kernel>>, String> {
    let lines = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    let code = lines.collect::<Vec<_>>().join("\n");
    if !code.contains(".target sm_") {
        return Err("it is not PTX".into());
    }
    code.split(".entry ").skip(1).map(parse_entry).collect()
}
