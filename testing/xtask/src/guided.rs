//! A profile-guided build: the compiler lays the code out by what brief runs of the benchmarks have executed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use crate::{cargo, output, root, run};

const BUILD: &str = "build --release --locked --package trunkline --target-dir target/guided";
const TRAINING: &str = "run --release --package bench -- --quick versus applications tpcc tpch bulk --server";

pub fn build() -> io::Result<()> {
    let (merger, folder) = (merger()?, root().join("target/guided"));
    let (program, counts, profile) =
        (folder.join("release/trunkline"), folder.join("counts"), folder.join("trunkline.profdata"));
    let build_with = |option: &str, path: &Path| {
        run(cargo(BUILD).env("CARGO_ENCODED_RUSTFLAGS", format!("-C{option}={}", path.display())))
    };
    if counts.exists() {
        fs::remove_dir_all(&counts)?;
    }
    build_with("profile-generate", &counts)?;
    run(cargo(TRAINING).arg(&program))?;
    run(Command::new(merger).args(["merge", "--output"]).args([&profile, &counts]))?;
    build_with("profile-use", &profile)?;
    eprintln!("built target/guided/release/trunkline");
    Ok(())
}

/// It must be of the compiler's own LLVM.
fn merger() -> io::Result<PathBuf> {
    let libraries = output(Command::new("rustc").args(["--print", "target-libdir"]))?;
    let merger = Path::new(libraries.trim()).with_file_name("bin/llvm-profdata");
    if merger.exists() {
        Ok(merger)
    } else {
        Err(io::Error::other("llvm-profdata is missing: run `rustup component add llvm-tools`"))
    }
}
