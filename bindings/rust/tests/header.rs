//! Holds `src/sys.rs` to the installed `gpuann.h`, by translating the header and comparing the two.
//!
//! `#[repr(C)]` structs with the same fields in the same order have the same layout. The
//! translation refuses any C that it does not know, so nothing that affects layout can slip by.

use std::fs;

const HEADER: &str = concat!(env!("GPUANN_INCLUDEDIR"), "/gpuann.h");
const MIRROR: &str = include_str!("../src/sys.rs");

const PREAMBLE: &str = "\
//! `gpuann.h` in Rust. `tests/header.rs` checks this file, and writes a new one if it is stale.
#![allow(dead_code, non_camel_case_types)]

use std::os::raw::{c_char, c_void};

";

fn without_comments(mut text: &str) -> String {
    let mut code = String::new();
    while let Some((before, rest)) = text.split_once("/*") {
        code += before;
        text = rest.split_once("*/").expect("an end of the comment").1;
    }
    code + text
}

fn rust_type(c_type: &str) -> String {
    let c_type = c_type.trim();
    if let Some(target) = c_type.strip_suffix('*') {
        return match target.strip_prefix("const ") {
            Some(constant) if !constant.ends_with('*') => format!("*const {}", rust_type(constant)),
            _ => format!("*mut {}", rust_type(target)),
        };
    }
    let sized = |prefix| c_type.strip_prefix(prefix)?.strip_suffix("_t");
    match (c_type, sized("int"), sized("uint")) {
        (_, Some(bits), _) => format!("i{bits}"),
        (_, _, Some(bits)) => format!("u{bits}"),
        ("float", ..) => "f32".into(),
        ("double", ..) => "f64".into(),
        ("char" | "void", ..) => format!("c_{c_type}"),
        _ if c_type.starts_with("gpuann_") && !c_type.contains(' ') => c_type.into(),
        _ => panic!("unknown C type: {c_type}"),
    }
}

/// The name and Rust type of a field or typedef, such as `char name[256]` or `void (*f)(int32_t)`.
fn declaration(text: &str) -> (&str, String) {
    if let Some((result, rest)) = text.split_once("(*") {
        let (name, parameters) = rest.split_once(")(").expect("parameters");
        return (name, function(result.trim(), parameters.trim_end_matches(')')));
    }
    if let Some((element, length)) = text.split_once('[') {
        let (name, element) = declaration(element);
        return (name, format!("[{element}; {length}"));
    }
    let (c_type, name) = text.rsplit_once(' ').expect("a type and a name");
    (name, rust_type(c_type))
}

fn function(result: &str, parameters: &str) -> String {
    let parameter = |text: &str| match text.trim().trim_start_matches("const ").contains(' ') {
        true => declaration(text).1,
        false => rust_type(text),
    };
    let parameters: Vec<_> =
        parameters.split(',').filter(|p| *p != "void").map(parameter).collect();
    let result = if result == "void" { "".into() } else { format!(" -> {}", rust_type(result)) };
    format!("unsafe extern \"C\" fn({}){result}", parameters.join(", "))
}

fn directive(line: &str) -> String {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#define", name, value] if value.ends_with('U') => {
            format!("pub const {name}: u32 = {};\n", value.trim_end_matches('U'))
        }
        ["#define", name, value] => {
            let kind = if value.starts_with('"') { "&str" } else { "i32" };
            format!("pub const {name}: {kind} = {};\n", value.trim_matches(|c| "()".contains(c)))
        }
        ["#define" | "#ifndef", "GPUANN_H"] | ["#include", "<stdint.h>"] => "".into(),
        ["#ifdef", "__cplusplus"] | ["#endif"] => "".into(),
        _ => panic!("unknown directive: {line}"),
    }
}

/// Translates what follows one `typedef`, and ignores the function prototypes after it: the crate
/// calls through `gpuann_api`, which the library's compiler holds to them.
fn typedef(text: &str) -> String {
    let (first, _) = text.split_once(';').expect("a semicolon");
    match first.strip_prefix("struct ").and_then(|rest| rest.split_once(' ')) {
        Some((name, rest)) if rest.starts_with('{') => structure(name, text),
        Some((name, _)) => format!("\n#[repr(C)]\npub struct {name}([u8; 0]);\n"),
        None => match declaration(first) {
            (name, kind) if first.contains("(*") => {
                format!("\npub type {name} = Option<{kind}>;\n")
            }
            (name, kind) => format!("\npub type {name} = {kind};\n"),
        },
    }
}

fn structure(name: &str, text: &str) -> String {
    let (body, end) = text.split_once('{').and_then(|(_, rest)| rest.split_once('}')).unwrap();
    assert!(end.starts_with(&format!(" {name};")), "unknown ending of {name}");
    let mut code = format!("\n#[repr(C)]\npub struct {name} {{\n");
    for (field, kind) in body.trim().split_terminator(';').map(declaration) {
        code += &format!("    pub {field}: {kind},\n");
    }
    code + "}\n"
}

fn translate(header: &str) -> String {
    let code = without_comments(header);
    let (directives, lines): (Vec<_>, Vec<_>) = code.lines().partition(|l| l.starts_with('#'));
    let words: Vec<_> = lines.iter().flat_map(|line| line.split_whitespace()).collect();
    let mut rust = String::from(PREAMBLE);
    rust.extend(directives.into_iter().map(directive));
    rust.extend(words.join(" ").replace(") (", ")(").split("typedef ").skip(1).map(typedef));
    rust
}

/// The text without what rustfmt may change.
fn tokens(rust: &str) -> String {
    rust.split_whitespace().collect::<String>().replace(",)", ")")
}

#[test]
fn sys_mirrors_the_header() {
    let expected = translate(&fs::read_to_string(HEADER).unwrap());
    if tokens(&expected) != tokens(MIRROR) {
        let fresh = concat!(env!("CARGO_TARGET_TMPDIR"), "/sys.rs");
        fs::write(fresh, expected).unwrap();
        panic!("src/sys.rs differs from {HEADER}: copy {fresh} over it, and run cargo fmt");
    }
}

#[test]
fn every_kind_of_drift_is_seen() {
    let header = fs::read_to_string(HEADER).unwrap();
    for (old, new) in [
        ("} gpuann_limits;", "int32_t added; } gpuann_limits;"),
        ("int32_t max_lists;", "int64_t max_lists;"),
        ("char name[256];", "char name[128];"),
        ("GPUANN_TYPE_I8 5", "GPUANN_TYPE_I8 6"),
        ("#define GPUANN_ON 1", "#define GPUANN_ON 1\n#define GPUANN_ADDED 2"),
        ("(*get_gpu_info)(int32_t,", "(*get_gpu_info)(int64_t,"),
        ("(*gpuann_read_fn)(void* user, void*", "(*gpuann_read_fn)(void* user, const void*"),
    ] {
        let changed = translate(&header.replace(old, new));
        assert!(tokens(&changed) != tokens(&translate(&header)), "{new}");
    }
}

#[test]
fn the_crate_has_the_version_of_the_header() {
    assert!(MIRROR.contains(concat!("GPUANN_VERSION: &str = \"", env!("CARGO_PKG_VERSION"), "\"")));
}
