//! PostgreSQL's operator classes, for definitions to name. A type has one order here, whatever the class.

use std::sync::LazyLock;

use base::Oid;
use types::{Type, TypeCategory};

use crate::AvailableExtension;
use crate::IndexMethod::{self, Brin, Btree, Gin, Gist, Hash, SpGist};

pub struct OperatorClass {
    pub oid: Oid,
    pub method: IndexMethod,
    pub name: String,
    pub input: Type,
    pub is_default: bool,
    pub extension: Option<Oid>,
}

/// The types that have a class of each general method. Its OID for B-trees is PostgreSQL's where that is fixed.
#[rustfmt::skip]
const SCALARS: &[(Type, u32)] = &[
    (Type::INT4, 1978), (Type::INT2, 1979), (Type::OID, 1981), (Type::DATE, 3122), (Type::FLOAT8, 3123), (Type::INT8, 3124),
    (Type::NUMERIC, 3125), (Type::TEXT, 3126), (Type::TIMESTAMPTZ, 3127), (Type::TIMESTAMP, 3128), (Type::BIT, 0),
    (Type::BOOL, 0), (Type::BPCHAR, 0), (Type::BYTEA, 0), (Type::CHAR, 0), (Type::FLOAT4, 0), (Type::INET, 0),
    (Type::INTERVAL, 0), (Type::MACADDR, 0), (Type::MACADDR8, 0), (Type::NAME, 0), (Type::OIDVECTOR, 0), (Type::TIME, 0),
    (Type::TIMETZ, 0), (Type::VARBIT, 0), (Type::TID, 0), (Type::XID8, 0), (Type::MONEY, 0), (Type::UUID, 0),
    (Type::PG_LSN, 0),
];

/// The methods, the name, the input, and whether it is the default.
#[rustfmt::skip]
const OTHERS: &[(&[IndexMethod], &str, Type, bool)] = &[
    (&[Btree, Hash, Gin], "array_ops", Type::ANYARRAY, true),
    (&[Btree, Hash], "enum_ops", Type::ANYENUM, true),
    (&[Btree, Hash], "record_ops", Type::RECORD, true),
    (&[Btree, Hash, Gist, SpGist], "range_ops", Type::ANYRANGE, true),
    (&[Btree, Hash, Gist], "multirange_ops", Type::ANYMULTIRANGE, true),
    (&[Btree, Hash, Gin], "jsonb_ops", Type::JSONB, true),
    (&[Gin], "jsonb_path_ops", Type::JSONB, false),
    (&[Btree, Gin, Gist], "tsvector_ops", Type::TSVECTOR, true),
    (&[Btree, Gist], "tsquery_ops", Type::TSQUERY, true),
    (&[Btree, Hash], "varchar_ops", Type::TEXT, false),
    (&[Btree, Hash], "cidr_ops", Type::INET, false),
    (&[Btree, Hash], "text_pattern_ops", Type::TEXT, false),
    (&[Btree, Hash], "varchar_pattern_ops", Type::TEXT, false),
    (&[Btree, Hash], "bpchar_pattern_ops", Type::BPCHAR, false),
    (&[Gist], "inet_ops", Type::INET, false),
    (&[SpGist], "inet_ops", Type::INET, true),
    (&[SpGist], "text_ops", Type::TEXT, true),
    (&[Brin], "range_inclusion_ops", Type::ANYRANGE, true),
];

/// Those of [`OTHERS`] whose OIDs for B-trees are fixed.
const FIXED_OIDS: [(&str, u32); 3] =
    [("text_pattern_ops", 4217), ("varchar_pattern_ops", 4218), ("bpchar_pattern_ops", 4219)];

/// The classes that come with extensions: the extension, and then the fields of [`OTHERS`].
#[rustfmt::skip]
const OF_EXTENSIONS: &[(Oid, &[IndexMethod], &str, Type, bool)] = &[
    (AvailableExtension::CITEXT, &[Btree, Hash], "citext_ops", Type::CITEXT, true),
    (AvailableExtension::CITEXT, &[Btree], "citext_pattern_ops", Type::CITEXT, false),
    (AvailableExtension::HSTORE, &[Btree], "btree_hstore_ops", Type::HSTORE, true),
    (AvailableExtension::HSTORE, &[Hash], "hash_hstore_ops", Type::HSTORE, true),
    (AvailableExtension::HSTORE, &[Gin], "gin_hstore_ops", Type::HSTORE, true),
    (AvailableExtension::HSTORE, &[Gist], "gist_hstore_ops", Type::HSTORE, true),
    (AvailableExtension::PG_TRGM, &[Gin], "gin_trgm_ops", Type::TEXT, false),
    (AvailableExtension::PG_TRGM, &[Gist], "gist_trgm_ops", Type::TEXT, false),
    (AvailableExtension::BTREE_GIN, &[Gin], "enum_ops", Type::ANYENUM, true),
    (AvailableExtension::BTREE_GIST, &[Gist], "gist_enum_ops", Type::ANYENUM, true),
];

static ALL: LazyLock<Vec<OperatorClass>> = LazyLock::new(|| {
    let general = [(Btree, "ops"), (Hash, "ops"), (Brin, "minmax_ops")].into_iter().flat_map(|(method, suffix)| {
        SCALARS.iter().map(move |&(ty, oid)| {
            (method, format!("{}_{suffix}", ty.def().name), ty, true, if method == Btree { oid } else { 0 })
        })
    });
    let others = OTHERS.iter().flat_map(|&(methods, name, ty, is_default)| {
        let oid = move |method| FIXED_OIDS.iter().find(|it| method == Btree && it.0 == name).map_or(0, |it| it.1);
        methods.iter().map(move |&method| (method, name.to_owned(), ty, is_default, oid(method)))
    });
    let extended = OF_EXTENSIONS.iter().flat_map(|&(extension, methods, name, ty, is_default)| {
        methods.iter().map(move |&method| (Some(extension), (method, name.to_owned(), ty, is_default, 0)))
    });
    let plain = [(AvailableExtension::BTREE_GIN, Gin, ""), (AvailableExtension::BTREE_GIST, Gist, "gist_")]
        .into_iter()
        .flat_map(|(extension, method, prefix)| {
            SCALARS
                .iter()
                .map(move |&(ty, _)| (Some(extension), (method, format!("{prefix}{}_ops", ty.def().name), ty, true, 0)))
        });
    let class = |(next, (extension, (method, name, input, is_default, oid)))| OperatorClass {
        oid: Oid(if oid == 0 { next } else { oid }),
        method,
        name,
        input,
        is_default,
        extension,
    };
    (10_000..).zip(general.chain(others).map(|class| (None, class)).chain(extended).chain(plain)).map(class).collect()
});

impl OperatorClass {
    pub fn all() -> &'static [OperatorClass] {
        &ALL
    }

    pub fn named(method: IndexMethod, name: &str) -> Option<&'static OperatorClass> {
        ALL.iter().find(|class| class.method == method && class.name == name)
    }

    pub fn default_for(method: IndexMethod, ty: Type) -> Option<&'static OperatorClass> {
        let fitting = ALL.iter().filter(|class| class.method == method && class.is_default && class.accepts(ty));
        fitting.min_by_key(|class| (class.input.oid != ty.base().oid, class.input != Type::TEXT))
    }

    pub fn accepts(&self, ty: Type) -> bool {
        let ty = ty.base();
        match self.input {
            input if input.oid == ty.oid => true,
            input if input == Type::ANYARRAY => ty.element().is_some(),
            input if input == Type::ANYENUM => ty.def().category == TypeCategory::Enum,
            input if input == Type::ANYRANGE => ty.subtype().is_some(),
            input if input == Type::ANYMULTIRANGE => ty.range().is_some(),
            input if input == Type::RECORD => ty.fields().is_some(),
            input if input == Type::OID => ty.def().name.starts_with("reg"),
            // Where `citext` has a default class of its own, that of `text` would make other values equal.
            input if input == Type::TEXT && ty == Type::CITEXT => {
                !self.is_default || !matches!(self.method, IndexMethod::Btree | IndexMethod::Hash)
            }
            input if input == Type::INET => ty == Type::CIDR,
            input => {
                [Type::TEXT, Type::BPCHAR].contains(&input)
                    && [Type::TEXT, Type::VARCHAR].contains(&ty.without_typmod())
            }
        }
    }
}

impl crate::IndexKey {
    pub fn operator_class(&self, method: IndexMethod, ty: Type) -> Option<&'static OperatorClass> {
        self.class
            .as_ref()
            .map_or_else(|| OperatorClass::default_for(method, ty), |name| OperatorClass::named(method, name))
    }
}
