//! A profile-guided build: the compiler lays the code out by what brief runs of the benchmarks have executed.

use std::path::Path;
use std::{fs, io};

use crate::{cargo, llvm_tool, root, run};

const BUILD: &str = "build --release --locked --package trunkline --target-dir target/guided";
const TRAINING: &str = "run --release --package bench -- --quick versus applications tpcc tpch bulk --server";

pub fn build() -> io::Result<()> {
    let (mut merger, folder) = (llvm_tool("llvm-profdata")?, root().join("target/guided"));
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
    run(merger.args(["merge", "--output"]).args([&profile, &counts]))?;
    build_with("profile-use", &profile)?;
    eprintln!("built target/guided/release/trunkline");
    Ok(())
}
