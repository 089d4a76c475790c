//! Writes each target's samples into its corpus.

use std::fs;

// The instrumentation calls into it.
use libfuzzer_sys as _;

fn main() -> std::io::Result<()> {
    for target in fuzzing::TARGETS {
        let folder = format!("corpus/{}", target.name);
        fs::create_dir_all(&folder)?;
        for (number, sample) in (target.samples)().iter().enumerate() {
            fs::write(format!("{folder}/sample-{number}"), sample)?;
        }
    }
    Ok(())
}
