//! Tests of the whole server, through a socket. They are one binary, since each would have to link the server.

mod formats;
mod plan_work;
mod program;
mod protocol;
mod search_definitions;
mod sessions;
mod statistics;
mod tablespaces;

use std::path::Path;
use std::{env, fs, io};

use sqltest::{Address, Change, Script};
use trunkline::{Config, Server};

/// Runs each script of `tests/sql` on a new server. `SCRIPT=joins` runs only those with that in their names.
#[test]
fn sql_scripts() {
    let wanted = env::var("SCRIPT").unwrap_or_default();
    let (mut ran, mut report) = (0, String::new());
    for path in sqltest::scripts_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql")).unwrap() {
        let name = path.file_name().unwrap().to_string_lossy();
        if !name.contains(&wanted) {
            continue;
        }
        ran += 1;
        match run(&path) {
            Ok(changes) => report.extend(changes.iter().map(|change| format!("{name}:{change}"))),
            Err(error) => report += &format!("{name}: {error}\n"),
        }
    }
    assert!(ran > 0, "no script is named like {wanted:?}");
    assert!(report.is_empty(), "answers differ (- expected, + actual):\n{report}");
}

fn run(path: &Path) -> io::Result<Vec<Change>> {
    let mut script = Script::parse(&fs::read_to_string(path)?)?;
    // The recorded answers are of PostgreSQL's defaults, not of this machine's.
    let config = Config::temporary().set("work_mem", "4MB").set("max_connections", "100");
    let config = config.set("initial_locale", script.icu_locale().unwrap_or("C.UTF-8"));
    let server = Server::start(config).map_err(io::Error::other)?;
    let address: Address = format!("postgres://postgres@127.0.0.1:{}/postgres", server.port()).parse().unwrap();
    let changes = script.run(&address)?;
    server.stop().map_err(io::Error::other)?;
    Ok(changes)
}

#[test]
fn the_manual_lists_every_setting() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let page = fs::read_to_string(path).unwrap();
    let wanted = format!("{}-->\n\n{}", page.split_once("-->").unwrap().0, session::settings_manual());
    if std::env::var_os("REWRITE").is_some() {
        fs::write(path, wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/settings.md is out of date, and says how to make it again");
    }
}

#[test]
fn the_manuals_links_lead_somewhere() {
    let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    let files = [root.to_owned(), root.join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let pages = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    let anchor_of = |line: &str| {
        let words = line.strip_prefix('#')?.replace(|it: char| it.is_ascii_punctuation() && it != '-', "");
        Some(words.trim().to_lowercase().replace(' ', "-"))
    };
    let mut links = 0;
    for page in pages {
        for rest in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = rest.split_once(')').unwrap().0;
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = fs::read_to_string(if file.is_empty() { page.clone() } else { page.with_file_name(file) });
            let has_anchor =
                |text: String| anchor.is_empty() || text.lines().filter_map(anchor_of).any(|it| it == anchor);
            assert!(target.is_ok_and(has_anchor), "{} links to {link}", page.display());
            links += 1;
        }
    }
    assert!(links > 0);
}
