//! `pg_enum` and `pg_range`, and the types that `pg_type` lists.

use catalog::{AvailableExtension, Catalog, NameSpace, Object, UserTypeKind};
use types::Type;

use crate::declare::{Key, NO_OID, virtual_table};
use crate::pg_type::collation;

/// The types that the key selects, each with the object that defines it, unless it is built in.
pub fn types_by<'a>(catalog: &'a Catalog, key: Key) -> Vec<(Type, Option<&'a Object>)> {
    let defined = |object: &'a Object| catalog.types_defined_by(object.oid()).map(move |ty| (ty, Some(object)));
    let exists = |ty: &Type| catalog.extension_schema(AvailableExtension::of_type(ty.oid)).is_some();
    let builtin = types::all().iter().map(|def| def.ty()).filter(exists).map(|ty| (ty, None));
    match key {
        Key::All => builtin.chain(catalog.objects().flat_map(defined)).collect(),
        Key::Oid(_, oid) => Vec::from_iter(
            catalog
                .type_of(oid)
                .filter(exists)
                .map(|ty| (ty, if ty.def().is_builtin() { None } else { catalog.containing_object(oid) })),
        ),
        Key::Name(name) => {
            let spaces = catalog.schemas().flat_map(|it| [NameSpace::Types(it.oid), NameSpace::Relations(it.oid)]);
            let names = spaces.flat_map(|space| {
                [Some(name), name.strip_prefix('_')].into_iter().flatten().map(move |name| (space, name))
            });
            let own = names.filter_map(|(space, name)| catalog.named(space, name)).flat_map(defined);
            builtin.chain(own).filter(|(ty, _)| ty.def().name == name).collect()
        }
    }
}

virtual_table! {
    PG_ENUM = table "pg_enum" 3501, keys [enumtypid];
    |catalog, key| for (defined, label) in key.relations(catalog).into_iter().flat_map(|object| {
        let labels = if let Object::UserType(defined) = object { defined.labels() } else { &[] };
        labels.iter().map(move |label| (object.oid(), label))
    }) => {
        oid: OID = label.oid,
        enumtypid: OID = defined,
        enumsortorder: FLOAT4 = f64::from(label.sort_order),
        enumlabel: NAME = &*label.text,
    }
}

fn ranges(catalog: &Catalog) -> impl Iterator<Item = (Type, Type)> {
    let defined =
        catalog.user_types().filter(|it| matches!(it.shape, UserTypeKind::Range { .. })).filter_map(|it| it.ty().ok());
    types::all().iter().map(|def| def.ty()).chain(defined).filter_map(|range| Some((range, range.subtype()?)))
}

/// A routine of a built-in range, which is named after it.
fn support(range: Type, suffix: &str) -> base::Oid {
    if range.def().is_builtin() {
        crate::routines::builtin_oid(&format!("{}_{suffix}", range.def().name))
    } else {
        NO_OID
    }
}

virtual_table! {
    PG_RANGE = table "pg_range" 3541, keys [], about 10 rows;
    |catalog, _| for (range, subtype) in ranges(catalog) => {
        rngtypid: OID = range.oid,
        rngsubtype: OID = subtype.oid,
        rngmultitypid: OID = range.multirange().map(|multirange| multirange.oid),
        rngcollation: OID = collation(subtype.def()),
        rngsubopc: OID = catalog::OperatorClass::default_for(catalog::IndexMethod::Btree, subtype).map_or(NO_OID, |it| it.oid),
        rngcanonical: REGPROC = support(range, "canonical"),
        rngsubdiff: REGPROC = support(range, "subdiff"),
    }
}
