//! Line coverage of the product's crates by the project's own tests, with LLVM's source-based instrumentation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::{cargo, llvm_tool, output, root, run};

/// The share of lines that every product crate must reach.
const WANTED_PERCENT: f64 = 85.0;
const TEST: &str = "test --workspace --tests --no-fail-fast --profile quick --target-dir target/coverage";

/// For each file, how often each of its lines ran.
type Counts = BTreeMap<PathBuf, Vec<Line>>;

struct Line {
    number: u32,
    runs: u64,
}

pub fn measure(missed: Option<&str>, again: bool) -> io::Result<()> {
    let folder = root().canonicalize()?.join("target/coverage");
    let report = folder.join("lcov.info");
    if !again {
        fs::write(&report, run_tests(&folder)?)?;
    }
    let counts = parse_lcov(&fs::read_to_string(report)?, &root().canonicalize()?.join("crates"));
    if let Some(text) = missed {
        show_missed(&counts, text);
    }
    show_crates(&counts)
}

/// Gives the counts in LCOV's format.
fn run_tests(folder: &Path) -> io::Result<String> {
    let (raw, merged) = (folder.join("raw"), folder.join("merged.profdata"));
    let (mut merger, mut exporter) = (llvm_tool("llvm-profdata")?, llvm_tool("llvm-cov")?);
    if raw.exists() {
        fs::remove_dir_all(&raw)?;
    }
    // With `%c`, the counters are mapped from their file, so a server that a test kills is counted too.
    let counts = raw.join("%m%c.profraw");
    let instrumented = |arguments: &str| {
        let mut command = cargo(arguments);
        command.env("RUSTFLAGS", "-Cinstrument-coverage -Cllvm-args=-runtime-counter-relocation");
        command.env("LLVM_PROFILE_FILE", &counts);
        command
    };
    let built = output(instrumented(TEST).args(["--no-run", "--message-format=json-render-diagnostics"]))?;
    run(&mut instrumented(TEST))?;
    if env::var_os("PG_BIN").is_some() {
        let mut clients = Command::new(root().join("testing/clients/run"));
        run(clients.env("TRUNKLINE_BIN", folder.join("quick/trunkline")).env("LLVM_PROFILE_FILE", &counts))?;
    } else {
        eprintln!("PG_BIN is not set, so the tests in testing/clients do not count");
    }
    run(merger.args(["merge", "--sparse", "--output"]).args([&merged, &raw]))?;
    exporter.args(["export", "--format=lcov", "--skip-functions", "--instr-profile"]).arg(&merged);
    for rest in built.split(r#""executable":""#).skip(1) {
        exporter.args(["--object", rest.split('"').next().unwrap_or_default()]);
    }
    output(exporter.arg("--sources").arg(root().canonicalize()?.join("crates")))
}

/// Keeps the files in the `src` of each of the `crates`, and names them from there.
fn parse_lcov(text: &str, crates: &Path) -> Counts {
    let mut counts = Counts::new();
    for record in text.split("SF:").skip(1) {
        let Ok(path) = Path::new(record.lines().next().unwrap_or_default()).strip_prefix(crates) else { continue };
        if path.iter().nth(1).is_none_or(|folder| folder != "src") || path.ends_with("tests.rs") {
            continue;
        }
        // A file's own tests come last, and are no part of the product.
        let source = fs::read_to_string(crates.join(path)).unwrap_or_default();
        let last = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default().lines().count() as u32;
        let lines = record.lines().filter_map(|line| {
            let (number, runs) = line.strip_prefix("DA:")?.split_once(',')?;
            Some(Line { number: number.parse().ok()?, runs: runs.parse().ok()? })
        });
        counts.insert(path.into(), lines.filter(|line| line.number <= last).collect());
    }
    counts
}

fn show_missed(counts: &Counts, text: &str) {
    for (path, lines) in counts.iter().filter(|(path, _)| path.to_string_lossy().contains(text)) {
        for stretch in lines.chunk_by(|a, b| (a.runs == 0) == (b.runs == 0)).filter(|stretch| stretch[0].runs == 0) {
            println!("crates/{}:{}-{}", path.display(), stretch[0].number, stretch[stretch.len() - 1].number);
        }
    }
}

fn show_crates(counts: &Counts) -> io::Result<()> {
    let mut by_crate = BTreeMap::<_, Vec<&Line>>::new();
    for (path, lines) in counts {
        by_crate.entry(path.iter().next().unwrap_or_default().to_string_lossy()).or_default().extend(lines);
    }
    let mut short = Vec::new();
    for (name, lines) in by_crate {
        let reached = lines.iter().filter(|line| line.runs > 0).count();
        let percent = 100.0 * reached as f64 / lines.len() as f64;
        println!("{name:<14} {percent:5.1}%  {reached:>5} of {:>5}", lines.len());
        if percent < WANTED_PERCENT {
            short.push(name);
        }
    }
    if short.is_empty() {
        Ok(())
    } else {
        Err(io::Error::other(format!("below {WANTED_PERCENT}%: {}", short.join(", "))))
    }
}
