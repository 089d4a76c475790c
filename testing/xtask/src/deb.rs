//! The Debian package.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use crate::{cargo, output, root, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/trunkline"),
    ("zsh", "usr/share/zsh/vendor-completions/_trunkline"),
    ("fish", "usr/share/fish/vendor_completions.d/trunkline.fish"),
];

/// Of a release build, unless it is given a program.
pub fn build(program: Option<&Path>) -> io::Result<()> {
    let (release, stage) = (root().join("target/release/trunkline"), root().join("target/deb"));
    if program.is_none() {
        run(&mut cargo("build --release --locked --package trunkline"))?;
    }
    if stage.exists() {
        fs::remove_dir_all(&stage)?;
    }
    let add = |path: &str, contents: &[u8], mode| {
        let path = stage.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, contents).and_then(|()| fs::set_permissions(&path, PermissionsExt::from_mode(mode)))
    };
    let copy = |from: &str, to: &str, mode| add(to, &fs::read(root().join(from))?, mode);
    let installed = stage.join("usr/bin/trunkline");
    add("usr/bin/trunkline", &fs::read(program.unwrap_or(&release))?, 0o755)?;
    run(Command::new("strip").arg(&installed))?;
    for (shell, path) in COMPLETIONS {
        add(path, output(Command::new(&installed).args(["completions", shell]))?.as_bytes(), 0o644)?;
    }
    for page in output(Command::new("git").args(["ls-files", "docs", "*.md", "LICENSE-*"]).current_dir(root()))?.lines()
    {
        copy(page, &format!("usr/share/doc/trunkline/{page}"), 0o644)?;
    }
    copy("packaging/trunkline.service", "usr/lib/systemd/system/trunkline.service", 0o644)?;
    ["postinst", "prerm"]
        .iter()
        .try_for_each(|script| copy(&format!("packaging/{script}"), &format!("DEBIAN/{script}"), 0o755))?;
    add("DEBIAN/control", control()?.as_bytes(), 0o644)?;
    run(Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).arg(&stage).arg(root().join("target")))
}

fn control() -> io::Result<String> {
    let architecture = output(Command::new("dpkg").arg("--print-architecture"))?;
    let libc = output(Command::new("getconf").arg("GNU_LIBC_VERSION"))?;
    Ok(format!(
        "Package: trunkline\nVersion: {VERSION}\nArchitecture: {}\nMaintainer: The Trunkline project\nSection: database\n\
         Priority: optional\nDepends: libc6 (>= {}), libgcc-s1, passwd\nSuggests: postgresql-client\n\
         Description: transaction server that any PostgreSQL client can use\n",
        architecture.trim(),
        libc.trim().trim_start_matches("glibc ")
    ))
}
