//! Asks pkg-config where gpuann is installed.

use std::process::{exit, Command};

fn main() {
    for name in ["PKG_CONFIG", "PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR"] {
        println!("cargo:rerun-if-env-changed={name}");
    }
    for (name, variable) in [("GPUANN_LIBDIR", "libdir"), ("GPUANN_INCLUDEDIR", "includedir")] {
        match folder(variable) {
            Ok(path) => println!("cargo:rustc-env={name}={path}"),
            Err(cause) => {
                eprintln!("{cause}");
                eprintln!("Install gpuann, and set PKG_CONFIG_PATH to its lib/pkgconfig folder.");
                exit(1);
            }
        }
    }
}

/// The absolute path that a variable of gpuann.pc holds.
fn folder(variable: &str) -> Result<String, String> {
    let program = std::env::var("PKG_CONFIG").unwrap_or_else(|_| "pkg-config".into());
    let output = Command::new(&program)
        .args(["--print-errors", "--variable", variable, "gpuann"])
        .output()
        .map_err(|cause| format!("Cannot run {program}: {cause}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    // pkg-config escapes spaces for a shell.
    let path = String::from_utf8_lossy(&output.stdout).trim().replace("\\ ", " ");
    match std::fs::canonicalize(&path) {
        Ok(absolute) => Ok(absolute.display().to_string()),
        Err(cause) => Err(format!("The {variable} of gpuann.pc is {path}: {cause}")),
    }
}
