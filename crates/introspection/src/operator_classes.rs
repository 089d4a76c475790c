//! Operator classes and their families.

use base::Oid;
use catalog::{Catalog, OperatorClass, oids};
use listing::{Family, family_of, strategies, supports};

use crate::declare::{NO_OID, letter, virtual_table};

fn classes(catalog: &Catalog) -> impl Iterator<Item = (&'static OperatorClass, Oid)> {
    OperatorClass::all().iter().filter_map(|class| Some((class, catalog.extension_schema(class.extension)?)))
}

virtual_table! {
    PG_OPCLASS = table "pg_opclass" 2616, keys [], about 200 rows;
    |catalog, _| for (class, schema) in classes(catalog) => {
        oid: OID = class.oid,
        opcmethod: OID = class.method.oid(),
        opcname: NAME = &*class.name,
        opcnamespace: OID = schema,
        opcowner: OID = oids::BOOTSTRAP_ROLE,
        opcfamily: OID = family_of(class).oid,
        opcintype: OID = class.input.oid,
        opcdefault: BOOL = class.is_default,
        opckeytype: OID = NO_OID,
    }
}

/// Each family once, with its index method and its schema.
fn families(catalog: &Catalog) -> Vec<(Family, Oid, Oid)> {
    let mut all =
        Vec::from_iter(classes(catalog).map(|(class, schema)| (family_of(class), class.method.oid(), schema)));
    all.sort_by_key(|it| it.0.oid);
    all.dedup_by_key(|it| it.0.oid);
    all
}

virtual_table! {
    PG_OPFAMILY = table "pg_opfamily" 2753, keys [], about 200 rows;
    |catalog, _| for (family, method, schema) in families(catalog) => {
        oid: OID = family.oid,
        opfmethod: OID = method,
        opfname: NAME = family.name,
        opfnamespace: OID = schema,
        opfowner: OID = oids::BOOTSTRAP_ROLE,
    }
}

virtual_table! {
    PG_AMOP = table "pg_amop" 2602, keys [], about 800 rows;
    |catalog, _| for (family, method, it) in families(catalog).into_iter().flat_map(|(family, method, _)| {
        strategies(family).map(move |it| (family, method, it))
    }) => {
        oid: OID = it.oid,
        amopfamily: OID = family.oid,
        amoplefttype: OID = it.operator.function.args[0].oid,
        amoprighttype: OID = it.operator.function.args[1].oid,
        amopstrategy: INT2 = it.number,
        amoppurpose: CHAR = letter(b's'),
        amopopr: OID = it.operator.oid,
        amopmethod: OID = method,
        amopsortfamily: OID = NO_OID,
    }
}

virtual_table! {
    PG_AMPROC = table "pg_amproc" 2603, keys [], about 200 rows;
    |catalog, _| for (family, it) in families(catalog).into_iter().flat_map(|(family, ..)| supports(family).map(move |it| (family, it))) => {
        oid: OID = it.oid,
        amprocfamily: OID = family.oid,
        amproclefttype: OID = it.types[0].oid,
        amprocrighttype: OID = it.types[1].oid,
        amprocnum: INT2 = it.number,
        amproc: REGPROC = it.routine,
    }
}
