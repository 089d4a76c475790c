//! The domains of `information_schema`, which are the types of all its columns.

use std::sync::LazyLock;

use base::Oid;
use catalog::{Constraint, ConstraintKind, Domain, Sql, UserType, UserTypeKind, oids};
use types::{Collation, Derivation, Pins, Type};

/// Each takes three OIDs from here on: its own, its array's and its check's. Stored objects name them by those.
const FIRST_OID: u32 = 13_400;

/// Each with the name by which `sql_views/` declares a column of it.
pub static DOMAINS: LazyLock<Vec<(&str, UserType)>> = LazyLock::new(|| {
    let text = |ty: Type| ty.collated(Derivation::Implicit(Collation::c())).expect("it is collatable");
    let three_letters = Type::VARCHAR.with_typmod(3 + 4);
    let all = [
        ("int4", "cardinal_number", Type::INT4, Some(("domain_check", "VALUE >= 0")), None),
        ("varchar", "character_data", text(Type::VARCHAR), None, None),
        ("name", "sql_identifier", Type::NAME, None, None),
        ("timestamptz", "time_stamp", Type::TIMESTAMPTZ.with_typmod(2), None, Some("CURRENT_TIMESTAMP(2)")),
        ("yes", "yes_or_no", text(three_letters), Some(("check", "VALUE IN ('YES', 'NO')")), None),
    ];
    let sql = |text: &str| Sql { text: text.to_owned(), ..Sql::default() }.into();
    let mut domains = Vec::new();
    for (oid, (short, name, base, check, default)) in (FIRST_OID..).step_by(3).zip(all) {
        let check = check.map(|(suffix, condition)| {
            Constraint::new(
                Oid(oid + 2),
                format!("{name}_{suffix}"),
                ConstraintKind::Check { condition: sql(condition) },
            )
        });
        let domain = UserType {
            oid: Oid(oid),
            schema: oids::INFORMATION_SCHEMA,
            name: name.to_owned(),
            owner: oids::BOOTSTRAP_ROLE,
            acl: None,
            array_type: Oid(oid + 1),
            shape: UserTypeKind::Domain(Domain { base, default: default.map(sql), constraints: Vec::from_iter(check) }),
        };
        keep_forever(domain.ty().expect("it is well formed"));
        domains.push((short, domain));
    }
    domains
});

/// Lets a `static` hold a type that is made at run time (EBR1).
pub fn keep_forever(ty: Type) {
    std::mem::forget(Pins::new([ty.handle()]));
}
