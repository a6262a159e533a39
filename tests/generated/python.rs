//! The ctypes signature of each export.

use crate::NOTICE;
use crate::header::{Function, Header, Type};

fn python_type(c_type: &Type) -> String {
    let (base, pointers) = match c_type.parts() {
        (name, _) if c_type.is_callback() => return name.into(),
        ("void", 0) => return "None".into(),
        ("void" | "emc2d_plan", pointers) => ("void_p", pointers - 1),
        ("char", pointers) => ("char_p", pointers - 1),
        (number, pointers) => (number.trim_end_matches("_t"), pointers),
    };
    format!("{}c.c_{base}{}", "c.POINTER(".repeat(pointers), ")".repeat(pointers))
}

/// The result's type, then each parameter's.
fn types(function: &Function, indent: &str) -> String {
    let mut text = format!("{indent}{},\n", python_type(&function.result));
    for (name, c_type) in &function.parameters {
        text += &format!("{indent}{},  # {name}\n", python_type(c_type));
    }
    text
}

pub fn declarations(header: &Header) -> String {
    let mut text =
        format!("\"\"\"{NOTICE}\"\"\"\n\nimport ctypes as c\nfrom typing import Any\n\n");
    for constant in &header.constants {
        text += &format!("{} = {}\n", constant.name, constant.value);
    }
    for callback in &header.callbacks {
        text += &format!("\n{} = c.CFUNCTYPE(\n{})\n", callback.name, types(callback, "    "));
    }
    text += "\n# The result's type, then each parameter's.\nSIGNATURES: dict[str, list[Any]] = {\n";
    for call in &header.calls {
        text += &format!("    \"{}\": [\n{}    ],\n", call.name, types(call, "        "));
    }
    text + "}\n"
}
