//! Released names never go or change. Regenerating adds to their list, and never takes from it.

use std::collections::BTreeSet;

use crate::header::{Function, HEADER, Type};
use crate::reference::listing;
use crate::{assert_current, read};

const PATH: &str = "tests/generated/released.txt";

fn c_text(c_type: &Type) -> String {
    let qualifier = if c_type.is_const { "const " } else { "" };
    format!("{qualifier}{}{}", c_type.base, "*".repeat(c_type.pointers))
}

/// With the parameters' names, since Fortran can pass by them and two of one type can be swapped.
fn signature(Function { name, result, parameters }: &Function) -> String {
    let list: Vec<_> =
        parameters.iter().map(|(name, c_type)| format!("{} {name}", c_text(c_type))).collect();
    format!("{name}({}) -> {}", list.join(", "), c_text(result))
}

fn offered() -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    lines.extend(HEADER.calls.iter().map(|call| format!("call {}", signature(call))));
    lines.extend(HEADER.callbacks.iter().map(|call| format!("callback {}", signature(call))));
    lines.extend(HEADER.constants.iter().map(|c| format!("constant {} = {}", c.name, c.value)));
    for table in [c"options", c"facts", c"arrays"] {
        for row in listing(table).lines().skip(1) {
            match (table.to_bytes(), &row.split('\t').collect::<Vec<_>>()[..]) {
                (b"options", [name, "text", _, words, ..]) => {
                    lines.extend(words.split(", ").map(|word| format!("option {name} = {word}")));
                }
                (b"options", [name, kind, ..]) => lines.extend([format!("option {name}: {kind}")]),
                (b"facts", [name, ..]) => lines.extend([format!("fact {name}")]),
                (b"arrays", [name, axes, settable, ..]) => {
                    lines.insert(format!("array {name}[{axes}]"));
                    lines.extend((*settable == "yes").then(|| format!("array {name} can be set")));
                }
                _ => panic!("cannot read the row `{row}`"),
            }
        }
    }
    lines
}

#[test]
fn no_released_name_has_gone_or_changed() {
    let (released, offered) = (read(PATH), offered());
    let lost: Vec<_> = released.lines().filter(|line| !offered.contains(*line)).collect();
    assert!(lost.is_empty(), "{PATH} lists what is gone or has changed:\n{}", lost.join("\n"));
    assert_current(PATH, &offered.into_iter().map(|line| line + "\n").collect::<String>());
}
