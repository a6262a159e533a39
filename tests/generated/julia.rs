//! A Julia function for each export.

use crate::NOTICE;
use crate::header::{Function, Header, Type};

fn julia_type(c_type: &Type) -> String {
    let (base, pointers) = match c_type.parts() {
        _ if c_type.is_callback() => ("Cvoid", 1),
        ("char", pointers) if c_type.is_const => ("Cstring", pointers - 1),
        ("char" | "uint8_t", pointers) => ("UInt8", pointers),
        ("void" | "emc2d_plan", pointers) => ("Cvoid", pointers),
        ("int", pointers) => ("Cint", pointers),
        ("int32_t", pointers) => ("Int32", pointers),
        ("int64_t", pointers) => ("Int64", pointers),
        ("double", pointers) => ("Float64", pointers),
        (other, _) => panic!("{other} has no Julia type yet"),
    };
    format!("{}{base}{}", "Ptr{".repeat(pointers), "}".repeat(pointers))
}

fn method(Function { name, result, parameters }: &Function) -> String {
    let names: Vec<_> = parameters.iter().map(|(name, _)| name.as_str()).collect();
    let typed: Vec<_> =
        parameters.iter().map(|(name, c_type)| format!("{name}::{}", julia_type(c_type))).collect();
    format!(
        "\n{name}({}) =\n    @ccall libemc2d.{name}({})::{}\n",
        names.join(", "),
        typed.join(", "),
        julia_type(result)
    )
}

pub fn declarations(header: &Header) -> String {
    let mut text = format!("# {NOTICE}\n\n");
    for constant in &header.constants {
        text += &format!("const {} = Cint({})\n", constant.name, constant.value);
    }
    for Function { name, result, parameters } in &header.callbacks {
        let types: Vec<_> = parameters.iter().map(|(_, c_type)| julia_type(c_type)).collect();
        text += &format!(
            "\nmacro {name}(f)\n    esc(:(@cfunction($f, {}, ({},))))\nend\n",
            julia_type(result),
            types.join(", ")
        );
    }
    text + &header.calls.iter().map(method).collect::<String>()
}
