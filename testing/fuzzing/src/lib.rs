//! What the fuzzers run. Each target takes arbitrary bytes, and panics if the server mishandles them.
//!
//! `testing/libfuzzer/run` drives the targets with libFuzzer. The tests here drive them with seeded mutations of the same
//! samples, and replay what libFuzzer has found, which is kept in `found/<target>/`.

pub mod builtins;
mod client;
mod data_directory;
mod samples;
pub mod values;

pub use builtins::builtins;
pub use client::{copy, protocol, sql, stop_server};
pub use data_directory::{log, pages};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Well-formed inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 6] = [
    Target { name: "builtins", run: builtins, samples: builtins::samples },
    Target { name: "sql", run: sql, samples: samples::sql },
    Target { name: "protocol", run: protocol, samples: samples::protocol },
    Target { name: "copy", run: copy, samples: samples::copy },
    Target { name: "log", run: log, samples: data_directory::log_samples },
    Target { name: "pages", run: pages, samples: data_directory::page_samples },
];

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::{fs, panic};

    use base::Rng;

    use super::*;

    const MUTANTS: usize = 100;

    fn mutate(rng: &mut Rng, samples: &[Vec<u8>]) -> Vec<u8> {
        let mut input = rng.pick(samples).clone();
        for _ in 0..=rng.below(3) {
            let (at, donor) = (rng.index(input.len()), rng.pick(samples));
            let piece = &donor[rng.index(donor.len())..];
            match rng.below(5) {
                0 => _ = input.drain(at..input.len().min(at + rng.index(8))),
                1 => _ = input.splice(at..at, piece[..piece.len().min(rng.index(24))].iter().copied()),
                _ => {
                    if let Some(byte) = input.get_mut(at) {
                        *byte ^= 1 << rng.below(8);
                    }
                }
            }
        }
        input
    }

    #[test]
    fn mutated_samples_and_past_findings_are_handled() {
        for Target { name, run, samples } in TARGETS {
            let found = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("found").join(name));
            let found = found.into_iter().flatten().map(|file| fs::read(file.unwrap().path()).unwrap());
            let (mut rng, samples) = (Rng::new(1), samples());
            for input in found.chain((0..MUTANTS).map(|_| mutate(&mut rng, &samples))) {
                assert!(panic::catch_unwind(|| run(&input)).is_ok(), "{name} failed on {}", input.escape_ascii());
            }
        }
        client::stop_server();
    }
}
