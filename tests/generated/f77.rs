//! The exports for Fortran 77, and its include file.

use crate::NOTICE;
use crate::header::{Function, Header, Type};

/// Written by hand in src/capi/f77/irregular.rs, with their arguments.
const IRREGULAR: &[(&str, &[&str])] = &[
    ("emc2d_plan_destroy", &["plan"]),
    ("emc2d_last_error", &["text"]),
    ("emc2d_version", &["text"]),
    ("emc2d_cancel", &["plan", "status"]),
];

/// Fortran has the string's own length for the first two, and common blocks for the third.
const LEFT_OUT: &[&str] = &["capacity", "needed", "context"];
/// The last column of fixed-form source.
const WIDTH: usize = 72;

/// One parameter's way from Fortran to C and back, in Rust. `@` stands for its name.
#[derive(Default)]
struct Passage {
    rust_type: String,
    before: String,
    argument: &'static str,
    after: String,
}

fn passage(call: &Function, name: &str, c_type: &Type) -> Passage {
    let of = |rust_type: &str, before: &str, argument, after: &str| Passage {
        rust_type: rust_type.into(),
        before: before.into(),
        argument,
        after: after.into(),
    };
    let made = |rust_type, value: &str, argument| {
        of(rust_type, &format!("let @ = {value};"), argument, "")
    };
    let has = |other: &str| call.parameters.iter().any(|(name, _)| name == other);
    let (base, pointers) = c_type.parts();
    match (base, pointers, name) {
        (.., "context") => of("", "", "callback", ""),
        _ if LEFT_OUT.contains(&name) => of("", "", "@", ""),
        _ if c_type.is_callback() => {
            let relay = base.trim_start_matches("emc2d_").trim_end_matches("_callback");
            let before = format!("let relay = (!@.is_null()).then_some(callbacks::{relay} as _);");
            of("*mut c_void", &before, "relay", "")
        }
        ("emc2d_plan", 1, _) => made("*const i64", "handle(@)?", "@"),
        ("emc2d_plan", 2, _) => of(
            "*mut i64",
            r#"let (out, mut @) = (Output::new("@", @, 1)?, std::ptr::null_mut());"#,
            "&raw mut @",
            "out.fill([address(@)]);",
        ),
        ("int64_t", 0, "frame" | "first_frame") => {
            made("*const i32", r#"from_zero("@", scalar("@", @)?)?"#, "@")
        }
        ("int64_t", 0, _) => made("*const i32", r#"i64::from(scalar("@", @)?)"#, "@"),
        ("int", 0, _) => made("*const c_int", r#"scalar("@", @)?"#, "@"),
        ("double", 0, _) => made("*const f64", r#"scalar("@", @)?"#, "@"),
        ("char", 1, _) if c_type.is_const => {
            made("*const c_char", r#"string("@", @, @_length)?"#, "@.as_ptr()")
        }
        ("char", 1, _) => of("*mut c_char", "", "@", ""),
        ("char", 2, _) => of(
            "*const c_char",
            "let paths = strings(\"@\", @, @_length, n_files)?;\nlet @ = Vec::from_iter(paths.iter().map(|path| path.as_ptr()));",
            "@.as_ptr()",
            "",
        ),
        (.., "mask") => made("*const i32", "mask_bytes(@, n_pixels)?", "@.as_ptr()"),
        (.., "offsets") => {
            made("*const i32", r#"all_from_zero::<i64>("@", @, n_frames + 1)?"#, "@.as_ptr()")
        }
        (.., "pixels") => {
            made("*const i32", r#"all_from_zero::<i32>("@", @, n_entries)?"#, "@.as_ptr()")
        }
        ("int32_t", 1, "classes") => {
            let length = if has("length") { "length" } else { "n_frames" };
            of("*mut i32", "", "@", &format!("count_from_one(@, {length});"))
        }
        ("double", 1, "out") if has("name") => {
            of("*mut f64", "", "@", "if is_of_classes(&name) { count_from_one(@, length) }")
        }
        ("int64_t", 1, "shape") => of(
            "*mut i32",
            "let mut axes = [0; 4];",
            "axes.as_mut_ptr()",
            "axes[..wide as usize].reverse();\nput_integers(\"@\", @, &axes)?;",
        ),
        ("int64_t", 1, "value" | "n_axes") => of(
            "*mut i32",
            "let mut wide = 0;",
            "&raw mut wide",
            r#"put_integers("@", @, &[wide])?;"#,
        ),
        ("double" | "void", 1, _) | ("int32_t", 1, "counts") => {
            let element = match base {
                "double" => "f64",
                "void" => "c_void",
                _ => "i32",
            };
            of(
                &format!("*{} {element}", if c_type.is_const { "const" } else { "mut" }),
                "",
                "@",
                "",
            )
        }
        _ => panic!("{}: {name} has no form for Fortran 77 yet", call.name),
    }
}

fn export(call: &Function) -> String {
    let (mut parameters, mut lengths, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for (name, c_type) in &call.parameters {
        let passage = passage(call, name, c_type);
        let named = |text: &str| text.replace('@', name);
        if !passage.rust_type.is_empty() {
            parameters.push(format!("{name}: {}", passage.rust_type));
        }
        lengths.extend((c_type.base == "char").then(|| format!("{name}_length: usize")));
        arguments.push(named(passage.argument));
        before.extend(passage.before.lines().map(named));
        after.extend(passage.after.lines().map(named));
    }
    let made = format!("{}({})", call.name, arguments.join(", "));
    let checked = match arguments.last().is_some_and(|last| last == "needed") {
        true => format!("put_text(value, value_length, |value, capacity, needed| {made})"),
        false => format!("passed({made})"),
    };
    let body = match after.is_empty() {
        true => [before, vec![checked]].concat(),
        false => [before, vec![checked + "?;"], after, vec!["Ok(())".into()]].concat(),
    };
    format!(
        "\n#[unsafe(no_mangle)]\npub unsafe extern \"C\" fn {}_({}) {{\n    unsafe {{ report(status, || {{\n        {}\n    }}) }}\n}}\n",
        call.name,
        [parameters, vec!["status: *mut c_int".into()], lengths].concat().join(", "),
        body.join("\n        ")
    )
}

fn irregular(call: &Function) -> Option<&'static [&'static str]> {
    IRREGULAR.iter().find(|(name, _)| *name == call.name).map(|(_, arguments)| *arguments)
}

pub fn exports(header: &Header) -> String {
    let regular = header.calls.iter().filter(|call| irregular(call).is_none());
    format!(
        "//! {NOTICE}

use std::ffi::{{c_char, c_int, c_void}};

use super::arguments::*;
use super::callbacks;
use crate::capi::arguments::Output;
use crate::capi::{{files::*, inputs::*, life_cycle::*, named::*, ranks::*, results::*, running::*}};
{}",
        regular.map(export).collect::<String>()
    )
}

/// A comment that shows how the call is made.
fn synopsis(call: &Function) -> String {
    let names = call.parameters.iter().map(|(name, _)| name.as_str());
    let regular = names.filter(|name| !LEFT_OUT.contains(name)).chain(["status"]).collect();
    let arguments: Vec<&str> = irregular(call).map_or(regular, <[_]>::to_vec);
    let (mut text, mut line) = (String::new(), format!("!   {}(", call.name));
    for argument in arguments {
        if line.len() + argument.len() >= WIDTH {
            text = text + line.trim_end() + "\n";
            line = "!       ".into();
        }
        line = line + argument + ", ";
    }
    text + line.trim_end_matches(", ") + ")\n"
}

/// Both fixed and free form can read it.
pub fn include_file(header: &Header) -> String {
    let constants = header.constants.iter().map(|constant| {
        format!("      integer {0}\n      parameter ({0} = {1})\n", constant.name, constant.value)
    });
    format!(
        "! emc2d for Fortran 77. Include this file, and link the library.
! SPDX-License-Identifier: MIT OR Apache-2.0
! {NOTICE}
!
! emc2d.h describes each subroutine. Here a plan is an integer*8, any
! other whole number an integer, and a real is double precision. Indices
! count from 1, and arrays have C's axes in reverse.
!
{}
{}",
        header.calls.iter().map(synopsis).collect::<String>(),
        constants.collect::<String>()
    )
}
