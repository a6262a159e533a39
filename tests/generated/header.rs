//! The C header, made from the Rust source, and its declarations for the other generators.

use std::sync::LazyLock;

use crate::in_repository;

pub static HEADER: LazyLock<Header> = LazyLock::new(Header::generate);

#[derive(Default)]
pub struct Header {
    pub text: String,
    pub constants: Vec<Constant>,
    pub callbacks: Vec<Function>,
    pub calls: Vec<Function>,
}

pub struct Constant {
    pub name: String,
    pub value: i32,
}

pub struct Function {
    pub name: String,
    pub result: Type,
    pub parameters: Vec<(String, Type)>,
}

/// A C type, such as `const double *`.
pub struct Type {
    pub base: String,
    pub pointers: usize,
    pub is_const: bool,
}

impl Type {
    pub fn is_callback(&self) -> bool {
        self.base.ends_with("_callback")
    }

    /// The pair that the generators match on.
    pub fn parts(&self) -> (&str, usize) {
        (&self.base, self.pointers)
    }
}

/// Splits `const double *x` or `int64_t shape[4]` into its name and its type.
fn declaration(text: &str) -> (String, Type) {
    let words: Vec<_> = (text.split('[').next().unwrap().split([' ', '*']))
        .filter(|word| !word.is_empty() && *word != "const")
        .collect();
    let [base, name] = words[..] else { panic!("cannot read the declaration `{text}`") };
    let (pointers, is_const) = (text.matches(['*', '[']).count(), text.contains("const "));
    (name.into(), Type { base: base.into(), pointers, is_const })
}

/// Reads `int name(int64_t a, double *b)`.
fn function(text: &str) -> Function {
    let (head, list) = text.strip_suffix(')').unwrap().split_once('(').unwrap();
    let (name, result) = declaration(head);
    let parameters = list.split(',').filter(|text| *text != "void").map(declaration).collect();
    Function { name, result, parameters }
}

impl Header {
    fn generate() -> Self {
        let mut bytes = Vec::new();
        cbindgen::Builder::new()
            .with_config(cbindgen::Config::from_file(in_repository("cbindgen.toml")).unwrap())
            .with_src(in_repository("src/capi/mod.rs"))
            .generate()
            .unwrap()
            .write(&mut bytes);
        let mut header = Self { text: String::from_utf8(bytes).unwrap(), ..Self::default() };

        let mut code = String::new();
        for line in header.text.lines() {
            if let Some((name, value)) =
                line.strip_prefix("#define ").and_then(|rest| rest.split_once(' '))
            {
                let value = value.parse().expect("a constant is a whole number");
                header.constants.push(Constant { name: name.into(), value });
            } else if !["//", "#", "}", "extern \"C"].iter().any(|start| line.starts_with(start)) {
                code += line;
            }
        }
        for statement in code.split(';').filter(|statement| statement.contains('(')) {
            match statement.strip_prefix("typedef ") {
                Some(pointer) => {
                    header.callbacks.push(function(&pointer.replace("(*", "").replace(")(", "(")));
                }
                None => header.calls.push(function(statement)),
            }
        }
        header
    }
}
