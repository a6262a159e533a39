//! Fortran 2008 interfaces, for which cbindgen has no output.

use crate::NOTICE;
use crate::header::{Function, Header, Type};

/// The parameters that may be NULL. Fortran 2008 can pass that only as a `type(c_ptr)`.
const NULLABLE: &[(&str, &[&str])] = &[
    ("emc2d_set_detector", &["correction", "mask"]),
    ("emc2d_get_assignments", &["classes", "angles", "probabilities"]),
    ("emc2d_get_posterior", &["classes", "angles", "probabilities"]),
];

/// The outputs that are one number and not an array.
const SCALAR_OUTPUTS: &[&str] = &["value", "needed", "n_axes"];

/// The kind to import, and the type.
fn fortran_type(function: &Function, name: &str, c_type: &Type) -> (String, String) {
    let (family, kind) = match c_type.parts() {
        _ if c_type.is_callback() => ("type", "c_funptr"),
        _ if is_address(function, name, c_type) => ("type", "c_ptr"),
        (_, 2) => ("type", "c_ptr"),
        ("int", _) => ("integer", "c_int"),
        ("int32_t", _) => ("integer", "c_int32_t"),
        ("int64_t", _) => ("integer", "c_int64_t"),
        ("double", _) => ("real", "c_double"),
        ("char", _) => return ("c_char".into(), "character(kind=c_char)".into()),
        (other, _) => panic!("{}: {other} has no Fortran type yet", function.name),
    };
    (kind.into(), format!("{family}({kind})"))
}

/// Whether the pointer itself is passed, and not what it leads to. A result has no name.
fn is_address(function: &Function, name: &str, c_type: &Type) -> bool {
    let nullable =
        NULLABLE.iter().any(|(call, names)| *call == function.name && names.contains(&name));
    c_type.pointers == 1
        && (nullable || name.is_empty() || ["void", "emc2d_plan"].contains(&c_type.base.as_str()))
}

fn dummy_argument(function: &Function, name: &str, c_type: &Type) -> String {
    let is_scalar =
        c_type.base == "emc2d_plan" || (c_type.base != "char" && SCALAR_OUTPUTS.contains(&name));
    let rest = if c_type.pointers == 0 || is_address(function, name, c_type) {
        format!("value :: {name}")
    } else if c_type.is_const {
        format!("intent(in) :: {name}(*)")
    } else {
        // Not `out`, since a refused call leaves its outputs as they were.
        format!("intent(inout) :: {name}{}", if is_scalar { "" } else { "(*)" })
    };
    format!("{}, {rest}", fortran_type(function, name, c_type).1)
}

fn interface(function: &Function, binding: &str) -> String {
    let Function { name, result, parameters } = function;
    let mut kinds: Vec<_> =
        parameters.iter().map(|(name, c_type)| fortran_type(function, name, c_type).0).collect();
    let mut lines: Vec<_> =
        parameters.iter().map(|(name, c_type)| dummy_argument(function, name, c_type)).collect();
    let unit = if result.parts() == ("void", 0) { "subroutine" } else { "function" };
    if unit == "function" {
        let (kind, result_type) = fortran_type(function, "", result);
        kinds.push(kind);
        lines.push(format!("{result_type} :: {name}"));
    }
    kinds.sort();
    kinds.dedup();
    let names: Vec<_> = parameters.iter().map(|(name, _)| name.as_str()).collect();
    format!(
        "    {unit} {name}({}) &\n        {binding}\n      import :: {}\n      {}\n    end {unit}\n",
        names.join(", "),
        kinds.join(", "),
        lines.join("\n      ")
    )
}

pub fn module(header: &Header) -> String {
    let constants: String = (header.constants.iter())
        .map(|constant| {
            format!("  integer(c_int), parameter :: {} = {}\n", constant.name, constant.value)
        })
        .collect();
    let callbacks: Vec<_> =
        header.callbacks.iter().map(|callback| interface(callback, "bind(c)")).collect();
    let calls: Vec<_> = (header.calls.iter())
        .map(|call| interface(call, &format!("bind(c, name='{}')", call.name)))
        .collect();
    format!(
        "! emc2d for Fortran 2008. Compile this file with your program, and `use emc2d`.
! SPDX-License-Identifier: MIT OR Apache-2.0
! {NOTICE}

module emc2d_constants
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private :: c_int

{constants}end module

! The calls of emc2d.h as they are: row-major, counting from 0, with strings that end in c_null_char.
module emc2d_c
  use, intrinsic :: iso_c_binding
  use emc2d_constants
  implicit none

  abstract interface
{}  end interface

  interface
{}  end interface
end module

! The module emc2d: Fortran's own arrays, strings and indices over those calls.
include 'emc2d/module.inc'
",
        callbacks.join("\n"),
        calls.join("\n"),
    )
}
