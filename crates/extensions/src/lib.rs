//! The functions of the built-in extensions. Each stays hidden until CREATE EXTENSION makes its [`catalog::Extension`].

mod citext;
mod crypto;
mod hstore;
mod trigrams;
mod unaccent;
mod uuid;

use catalog::AvailableExtension;
use functions::register_extension;

pub fn register() {
    register_extension(AvailableExtension::UUID_OSSP, &[uuid::BUILTINS]);
    register_extension(AvailableExtension::PGCRYPTO, &[crypto::BUILTINS]);
    register_extension(
        AvailableExtension::CITEXT,
        &[
            functions::CITEXT_COMPARISONS,
            functions::CITEXT_MIN_MAX,
            citext::BUILTINS,
            citext::OPERATORS[0],
            citext::OPERATORS[1],
        ],
    );
    register_extension(AvailableExtension::HSTORE, &[functions::HSTORE_COMPARISONS, hstore::BUILTINS]);
    register_extension(AvailableExtension::PG_TRGM, &[trigrams::BUILTINS]);
    register_extension(AvailableExtension::UNACCENT, &[unaccent::BUILTINS]);
}

fn random_bytes(count: usize) -> base::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).map_err(|_| base::Error::internal("could not generate random values"))?;
    Ok(bytes)
}
