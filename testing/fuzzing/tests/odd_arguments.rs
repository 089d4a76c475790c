//! Calls every builtin with odd arguments, from a seed. `ROUNDS=N` goes on for more rounds, and `SEED=N` takes other ones.
//! `PRINT=1` shows the statements, which can then be run on PostgreSQL too.

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use base::Rng;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

#[test]
fn no_builtin_panics_or_gives_an_internal_error() {
    let (mut rng, mut failures) = (Rng::new(setting("SEED", 1)), BTreeMap::new());
    for _ in 0..setting("ROUNDS", 1) {
        for mut input in fuzzing::builtins::samples() {
            // The bytes before these choose the builtin.
            for byte in &mut input[4..] {
                *byte = rng.below(256) as u8;
            }
            input[0] = rng.below(256) as u8;
            if setting("PRINT", 0) == 1 {
                println!("{};", fuzzing::builtins::statements(&input).join(";\n"));
            }
            if let Err(panic) = catch_unwind(|| fuzzing::builtins(&input)) {
                failures.entry(*panic.downcast::<String>().unwrap()).or_insert(fuzzing::builtins::statements(&input));
            }
        }
    }
    fuzzing::stop_server();
    assert!(failures.is_empty(), "{failures:#?}");
}
