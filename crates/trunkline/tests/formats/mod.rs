//! Every release opens what every earlier one stored.

use std::fs;
use std::path::Path;
use std::process::Command;

fn run(program: &str, arguments: &[&str], folder: &Path) -> String {
    let output = Command::new(program).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_folders_of_format_1_open_whole() {
    let (kept, scratch) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"), tempfile::tempdir().unwrap());
    let trunkline = |arguments: &[&str]| run(env!("CARGO_BIN_EXE_trunkline"), arguments, scratch.path());
    run("tar", &["xzf", &format!("{kept}/folders.tar.gz")], scratch.path());
    trunkline(&["restore", "--from", "backup", "-D", "restored"]);
    for folder in ["stopped", "killed", "restored"] {
        let answers = trunkline(&["sql", "-D", folder, "--plain", "-f", &format!("{kept}/questions.sql")]);
        assert_eq!(answers, fs::read_to_string(format!("{kept}/answers")).unwrap(), "{folder}");
        let last = trunkline(&[
            "sql",
            "-D",
            folder,
            "--plain",
            "-c",
            "COMMIT PREPARED 'undecided'",
            "-c",
            "SELECT max(n) FROM many",
        ]);
        assert_eq!(last, "3000\n");
        trunkline(&["check", folder]);
    }
}
