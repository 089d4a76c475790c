//! Well-formed inputs for the targets that a client can reach, taken from the SQL tests and from the server itself.

use std::fs;
use std::path::Path;

use crate::client::{COPY_OPTIONS, COPY_TABLE, STARTUP, converse, message, opening, query};

/// Each statement of the SQL tests, after the first ones that create and fill the tables that it names.
pub fn sql() -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crates/trunkline/tests/sql");
    let mut scripts: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    scripts.sort();
    let mut samples = Vec::new();
    for script in scripts.iter().filter_map(|path| fs::read_to_string(path).ok()) {
        let lines: Vec<_> = script.lines().filter(|line| !line.starts_with(['#', '>', '<', '$'])).collect();
        let statements: Vec<_> = lines.split_inclusive(|line| line.ends_with(';')).map(|part| part.join(" ")).collect();
        for (index, statement) in statements.iter().enumerate() {
            let prepares_it = |earlier: &&String| {
                let rest = ["CREATE TABLE ", "INSERT INTO "].iter().find_map(|verb| earlier.trim().strip_prefix(verb));
                rest.and_then(|rest| words(rest).next()).is_some_and(|table| words(statement).any(|word| word == table))
            };
            let sample = statements[..index].iter().filter(prepares_it).take(4).chain([statement]);
            samples.push(sample.flat_map(|line| line.bytes().chain([b'\n'])).collect());
        }
    }
    samples
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

pub fn protocol() -> Vec<Vec<u8>> {
    let extended = |text: &str, format: u8, value: &[u8]| {
        let len = (value.len() as u32).to_be_bytes();
        vec![
            opening(),
            message(b'P', &[b"s\0", text.as_bytes(), b"\0\0\x01\0\0\0\0"]),
            message(b'D', &[b"Ss\0"]),
            message(b'B', &[b"p\0s\0\0\x01\0", &[format], b"\0\x01", &len, value, b"\0\x01\0", &[format]]),
            message(b'D', &[b"Pp\0"]),
            message(b'E', &[b"p\0\0\0\0\x01"]),
            message(b'H', &[]),
            message(b'E', &[b"p\0\0\0\0\0"]),
            message(b'C', &[b"Pp\0"]),
            message(b'C', &[b"Ss\0"]),
            message(b'S', &[]),
            message(b'X', &[]),
        ]
    };
    let copy_in =
        |end| vec![opening(), query("CREATE TABLE t (a int); COPY t FROM STDIN"), message(b'd', &[b"1\n"]), end];
    let samples = [
        extended("SELECT generate_series(1, $1::int)", 1, &[0, 0, 0, 3]),
        extended("SELECT $1::numeric", 1, &[0, 1, 0, 0, 0, 0, 0, 2, 0, 7]),
        extended("SELECT $1::text[]", 0, b"{a,NULL}"),
        copy_in(message(b'c', &[])),
        copy_in(message(b'f', &[b"no\0"])),
        vec![b"\0\0\0\x08\x04\xd2\x16\x2f".into(), STARTUP.into(), query("SELECT 1")],
        vec![b"\0\0\0\x10\x04\xd2\x16\x2e\0\0\0\x01abcd".into()],
        vec![b"\0\0\0\x32\0\x03\0\x02user\0postgres\0options\0-c work_mem=1MB -e\0\0".into(), query("SHOW ALL")],
    ];
    samples.iter().map(|messages| messages.concat()).collect()
}

/// What the server writes, with each set of options.
pub fn copy() -> Vec<Vec<u8>> {
    let fill = "INSERT INTO copied VALUES (1, E'a\\t\"b\",\\n', 1.5, '2020-01-02 03:04:05+01', 1e10, true, '\\x00ff', \
        '{{1,2},{3,NULL}}', '1 year 2 days', '2020-02-29', 'é'); INSERT INTO copied (a) VALUES (2)";
    let sample = |(index, options)| {
        let unload = query(&format!("{COPY_TABLE}; {fill}; COPY copied TO STDOUT ({options})"));
        let replies = converse(&[opening(), unload].concat());
        let data: Vec<u8> = replies.into_iter().filter(|reply| reply.0 == b'd').flat_map(|reply| reply.1).collect();
        assert!(!data.is_empty(), "no sample for {options}");
        [vec![index as u8, 40], data].concat()
    };
    COPY_OPTIONS.iter().enumerate().map(sample).collect()
}
