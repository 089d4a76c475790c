//! Extensions. All that they have is built in: creating one only brings that into sight, in a schema.

use std::sync::Arc;

use base::Oid;
use types::oid::{CITEXT, CITEXT_ARRAY, HSTORE, HSTORE_ARRAY};

use crate::{Catalog, Object};

#[derive(Clone, Debug)]
pub struct Extension {
    /// The OID of its [`AvailableExtension`] entry.
    pub oid: Oid,
    pub name: String,
    pub schema: Oid,
    pub owner: Oid,
}

impl Extension {
    /// Every database has PL/pgSQL, unless it holds a tombstone with this OID.
    pub const NO_PLPGSQL: Oid = Oid(13_701);

    /// No SQL can spell its name.
    pub(crate) fn plpgsql_tombstone() -> Extension {
        let (schema, owner) = (crate::oids::PG_CATALOG, crate::oids::BOOTSTRAP_ROLE);
        Extension { oid: Extension::NO_PLPGSQL, name: String::new(), schema, owner }
    }
}

/// An extension that CREATE EXTENSION can install.
pub struct AvailableExtension {
    pub oid: Oid,
    pub name: &'static str,
    /// The version that PostgreSQL 18 ships.
    pub version: &'static str,
    pub summary: &'static str,
    /// Whether anyone who may create in a database may create it.
    pub is_trusted: bool,
    pub types: &'static [Oid],
}

macro_rules! available {
    ($($id:ident $oid:literal $name:literal $version:literal $is_trusted:literal $summary:literal [$($type:ident),*];)*) => {
        impl AvailableExtension {
            $(pub const $id: Oid = Oid($oid);)*
            pub const ALL: &[AvailableExtension] = &[$(AvailableExtension {
                oid: Oid($oid), name: $name, version: $version, summary: $summary, is_trusted: $is_trusted, types: &[$($type),*]
            }),*];
        }
    };
}

// `pg_dump` leaves out an extension whose OID is below those of users' objects.
available! {
    PLPGSQL 13700 "plpgsql" "1.0" true "PL/pgSQL procedural language" [];
    UUID_OSSP 16401 "uuid-ossp" "1.1" true "makes UUIDs" [];
    PGCRYPTO 16402 "pgcrypto" "1.4" true "digests, password hashes and random bytes" [];
    CITEXT 16403 "citext" "1.8" true "text that is compared without regard to case" [CITEXT, CITEXT_ARRAY];
    HSTORE 16404 "hstore" "1.8" true "sets of keys with values" [HSTORE, HSTORE_ARRAY];
    PG_TRGM 16405 "pg_trgm" "1.6" true "the similarity of texts, and indexes for it and for LIKE" [];
    UNACCENT 16406 "unaccent" "1.1" true "removes accents" [];
    BTREE_GIN 16407 "btree_gin" "1.3" true "plain values in GIN indexes" [];
    BTREE_GIST 16408 "btree_gist" "1.8" true "plain values in GiST indexes and exclusion constraints" [];
    PG_PREWARM 16409 "pg_prewarm" "1.2" false "loads relations into the buffer pool" [];
    PG_BUFFERCACHE 16410 "pg_buffercache" "1.6" false "shows the buffer pool" [];
    PG_STAT_STATEMENTS 16411 "pg_stat_statements" "1.12" false "statistics of statements" [];
    AMCHECK 16412 "amcheck" "1.5" false "checks tables and indexes for damage" [];
}

impl AvailableExtension {
    pub fn get(oid: Oid) -> Option<&'static AvailableExtension> {
        AvailableExtension::ALL.iter().find(|it| it.oid == oid)
    }

    pub fn named(name: &str) -> base::Result<&'static AvailableExtension> {
        AvailableExtension::ALL.iter().find(|it| it.name == name).ok_or_else(|| {
            let names = Vec::from_iter(AvailableExtension::ALL.iter().map(|it| it.name)).join(", ");
            base::error!(FEATURE_NOT_SUPPORTED, "extension \"{name}\" is not available")
                .hint(format!("These are built in: {names}."))
        })
    }

    /// The extension that a built-in type comes with, if any.
    pub fn of_type(ty: Oid) -> Option<Oid> {
        AvailableExtension::ALL.iter().find(|it| it.types.contains(&ty)).map(|it| it.oid)
    }
}

impl Catalog {
    pub fn extension(&self, oid: Oid) -> Option<&Arc<Extension>> {
        if let Object::Extension(extension) = self.object(oid)? { Some(extension) } else { None }
    }

    /// Fails if this database has dropped PL/pgSQL.
    pub fn require_plpgsql(&self) -> base::Result<()> {
        if self.extension(AvailableExtension::PLPGSQL).is_none() {
            return Err(base::error!(UNDEFINED_OBJECT, "language \"plpgsql\" does not exist")
                .hint("Use CREATE EXTENSION to load the language into the database."));
        }
        Ok(())
    }

    /// The schema of something built in that may come with an extension. `None` if that has not been created.
    pub fn extension_schema(&self, extension: Option<Oid>) -> Option<Oid> {
        extension.map_or(Some(crate::oids::PG_CATALOG), |oid| Some(self.extension(oid)?.schema))
    }
}
