//! The functions of the built-in extensions. Each stays hidden until CREATE EXTENSION makes its [`catalog::Extension`].

mod citext;
mod crypto;
mod hstore;
mod trigrams;
mod unaccent;
mod uuid;

use catalog::Available;
use functions::register_extension;

pub fn register() {
    register_extension(Available::UUID_OSSP, &[uuid::BUILTINS]);
    register_extension(Available::PGCRYPTO, &[crypto::BUILTINS]);
    register_extension(
        Available::CITEXT,
        &[
            functions::CITEXT_COMPARISONS,
            functions::CITEXT_EXTREMES,
            citext::BUILTINS,
            citext::OPERATORS[0],
            citext::OPERATORS[1],
        ],
    );
    register_extension(Available::HSTORE, &[functions::HSTORE_COMPARISONS, hstore::BUILTINS]);
    register_extension(Available::PG_TRGM, &[trigrams::BUILTINS]);
    register_extension(Available::UNACCENT, &[unaccent::BUILTINS]);
}

fn random_bytes(count: usize) -> base::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).map_err(|_| base::Error::internal("could not generate random values"))?;
    Ok(bytes)
}
