//! Collations, and the conversions between encodings.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use base::Oid;
use catalog::{Catalog, Object, oids};
use types::{Collation, CollationSpec, Encoding};

use crate::declare::{Key, NO_OID, NULL, letter, virtual_table};

pub const DEFAULT_COLLATION: Oid = Oid(100);

/// These are numbered from 12,400, and the rest of ICU's from 11,000. Indexes store the numbers.
#[rustfmt::skip]
const FIRST_LISTED: &[&str] = &[
    "C", "POSIX", "ucs_basic", "pg_c_utf8", "pg_unicode_fast", "unicode", "C.utf8", "und-x-icu", "de-x-icu", "de-DE-x-icu",
    "en-x-icu", "en-GB-x-icu", "en-US-x-icu", "es-x-icu", "fr-x-icu", "it-x-icu", "ja-x-icu", "ko-x-icu", "nb-x-icu", "nl-x-icu",
    "pl-x-icu", "pt-x-icu", "ru-x-icu", "sv-x-icu", "tr-x-icu", "zh-x-icu",
];

/// The built-in collations by name. A language with `-x-icu` is a collation with any region, but only these have entries.
static BUILTIN: LazyLock<BTreeMap<String, CollationSpec>> = LazyLock::new(|| {
    let locales = types::icu_locales::tags().map(|tag| format!("{tag}-x-icu"));
    let first = FIRST_LISTED.iter().map(|&name| name.to_owned());
    let default = CollationSpec {
        oid: DEFAULT_COLLATION,
        name: "default".into(),
        is_icu: false,
        locale: String::new(),
        deterministic: true,
    };
    let mut all = BTreeMap::from([(default.name.clone(), default)]);
    for (number, name) in (11_000..).zip(locales).chain((12_400..).zip(first)) {
        let spec = Collation::builtin(&name).expect("only those are listed");
        all.insert(name, CollationSpec { oid: if spec.oid == NO_OID { Oid(number) } else { spec.oid }, ..spec });
    }
    all
});

pub fn collation_oid(spec: &CollationSpec) -> Oid {
    if spec.oid == NO_OID { BUILTIN.get(&spec.name).map_or(DEFAULT_COLLATION, |it| it.oid) } else { spec.oid }
}

pub struct ListedCollation {
    pub spec: Cow<'static, CollationSpec>,
    pub schema: Oid,
    pub owner: Oid,
}

/// The collations that the key selects: the built-in ones, and then those of users.
pub(crate) fn by_key<'a>(catalog: &'a Catalog, key: Key<'a>) -> impl Iterator<Item = ListedCollation> {
    static BY_OID: LazyLock<BTreeMap<Oid, &CollationSpec>> =
        LazyLock::new(|| BUILTIN.values().map(|it| (it.oid, it)).collect());
    let builtin: Vec<_> = match key {
        Key::All => BUILTIN.values().collect(),
        Key::Oid(_, oid) => BY_OID.get(&oid).copied().into_iter().collect(),
        Key::Name(name) => BUILTIN.get(name).into_iter().collect(),
    };
    let own = catalog.schemas().flat_map(|schema| catalog.objects_in(catalog::NameSpace::Collations(schema.oid)));
    let own = own.filter_map(move |object| match (object, key) {
        (_, Key::Oid(_, oid)) if oid != object.oid() => None,
        (_, Key::Name(name)) if name != object.name() => None,
        (Object::UserCollation(it), _) => {
            Some(ListedCollation { spec: Cow::Owned(it.spec()), schema: it.schema, owner: it.owner })
        }
        _ => None,
    });
    let (schema, owner) = (oids::PG_CATALOG, oids::BOOTSTRAP_ROLE);
    builtin.into_iter().map(move |spec| ListedCollation { spec: Cow::Borrowed(spec), schema, owner }).chain(own)
}

pub fn with_oid(catalog: &Catalog, oid: Oid) -> Option<ListedCollation> {
    by_key(catalog, Key::Oid("oid", oid)).next()
}

fn provider(spec: &CollationSpec) -> u8 {
    match (&*spec.locale, &*spec.name) {
        _ if spec.is_icu => b'i',
        ("", _) => b'd',
        (_, "ucs_basic") => b'b',
        ("C" | "POSIX", _) | (_, "C.utf8") => b'c',
        _ => b'b',
    }
}

/// The version of a collation's order. It is always the current one, since an upgrade builds outdated indexes again.
pub fn version(spec: &CollationSpec) -> Option<&'static str> {
    match provider(spec) {
        b'i' => Some(types::versions::COLLATOR),
        b'b' => Some("1"),
        _ => None,
    }
}

virtual_table! {
    PG_COLLATION = table "pg_collation" 3456, keys [oid, collname], about 900 rows;
    |catalog, key| for ListedCollation { spec, schema, owner } in by_key(catalog, key) => {
        oid: OID = spec.oid,
        collname: NAME = &*spec.name,
        collnamespace: OID = schema,
        collowner: OID = owner,
        collprovider: CHAR = letter(provider(&spec)),
        collisdeterministic: BOOL = spec.deterministic,
        collencoding: INT4 = if provider(&spec) == b'b' || spec.name == "C.utf8" { crate::cluster::UTF8 } else { -1 },
        collcollate: TEXT = (provider(&spec) == b'c').then_some(&*spec.locale),
        collctype: TEXT = (provider(&spec) == b'c').then_some(&*spec.locale),
        colllocale: TEXT = matches!(provider(&spec), b'b' | b'i').then_some(&*spec.locale),
        collicurules: TEXT = NULL,
        collversion: TEXT = version(&spec),
    }
}

/// An encoding's number, its name in those of conversions, and the OIDs of its conversions to UTF8 and from it.
#[rustfmt::skip]
const CONVERSIONS: &[(i32, &str, u32, u32)] = &[
    (36, "big5", 4452, 4453), (22, "koi8_r", 4455, 4454), (34, "koi8_u", 4457, 4456), (20, "windows_866", 4459, 4458),
    (21, "windows_874", 4461, 4460), (29, "windows_1250", 4463, 4462), (23, "windows_1251", 4465, 4464),
    (24, "windows_1252", 4467, 4466), (30, "windows_1253", 4469, 4468), (31, "windows_1254", 4471, 4470),
    (32, "windows_1255", 4473, 4472), (18, "windows_1256", 4475, 4474), (33, "windows_1257", 4477, 4476),
    (19, "windows_1258", 4479, 4478), (2, "euc_cn", 4480, 4481), (1, "euc_jp", 4482, 4483), (3, "euc_kr", 4484, 4485),
    (39, "gb18030", 4488, 4489), (37, "gbk", 4490, 4491), (9, "iso_8859_2", 4493, 4492),
    (10, "iso_8859_3", 4495, 4494), (11, "iso_8859_4", 4497, 4496), (12, "iso_8859_9", 4499, 4498),
    (13, "iso_8859_10", 4501, 4500), (14, "iso_8859_13", 4503, 4502), (15, "iso_8859_14", 4505, 4504),
    (16, "iso_8859_15", 4507, 4506), (17, "iso_8859_16", 4509, 4508), (25, "iso_8859_5", 4511, 4510),
    (26, "iso_8859_6", 4513, 4512), (27, "iso_8859_7", 4515, 4514), (28, "iso_8859_8", 4517, 4516),
    (8, "iso_8859_1", 4518, 4519), (35, "sjis", 4522, 4523), (38, "uhc", 4524, 4525),
];

fn conversions() -> impl Iterator<Item = (Oid, String, i32, i32)> {
    let utf8 = Encoding::utf8().id;
    CONVERSIONS.iter().flat_map(move |&(id, name, inward, outward)| {
        [(Oid(inward), format!("{name}_to_utf8"), id, utf8), (Oid(outward), format!("utf8_to_{name}"), utf8, id)]
    })
}

virtual_table! {
    PG_CONVERSION = table "pg_conversion" 2607, keys [], about 70 rows;
    |_, _| for (oid, name, source, target) in conversions() => {
        oid: OID = oid,
        conname: NAME = &*name,
        connamespace: OID = oids::PG_CATALOG,
        conowner: OID = oids::BOOTSTRAP_ROLE,
        conforencoding: INT4 = source,
        contoencoding: INT4 = target,
        conproc: REGPROC = NO_OID,
        condefault: BOOL = true,
    }
}
