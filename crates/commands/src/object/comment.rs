//! COMMENT.

use base::{Result, bail};
use catalog::{Address, Comment, TransactionAccess};
use storage::LockMode;
use syntax::ast::{ObjectKind, ObjectName, TableMember};

use crate::Host;
use crate::object::find;

pub fn run(host: &mut dyn Host, name: &ObjectName, member: Option<TableMember>, text: Option<&str>) -> Result<()> {
    const MODE: LockMode = LockMode::ShareUpdateExclusive;
    let open_table = |host: &mut dyn Host| find::open_table(host, &name.name, MODE);
    let subject = match member {
        None => Address::whole(find::open(host, name, MODE)?.oid()),
        Some(TableMember::Constraint(wanted)) if name.kind == ObjectKind::Domain => {
            let domain = find::open(host, name, MODE)?.oid();
            let constraints =
                host.catalog().user_type(domain).and_then(|it| it.domain()).map_or(&[][..], |it| &it.constraints);
            let Some(found) = constraints.iter().find(|it| it.name == wanted) else {
                bail!(UNDEFINED_OBJECT, "constraint \"{wanted}\" for domain {} does not exist", name.name)
            };
            Address::constraint(domain, found.oid)
        }
        Some(TableMember::Column(column)) => {
            open_table(host).and_then(|it| Ok(Address::column(it.oid, find::column(&it, column)?)))?
        }
        Some(TableMember::Policy(name)) => {
            open_table(host).and_then(|it| Ok(Address::policy(it.oid, find::policy(&it, name)?.oid)))?
        }
        Some(TableMember::Trigger(name)) => {
            open_table(host).and_then(|it| Ok(Address::trigger(it.oid, find::trigger(&it, name)?.oid)))?
        }
        Some(TableMember::Constraint(name)) => {
            open_table(host).and_then(|it| Ok(Address::constraint(it.oid, find::constraint(&it, name)?.oid)))?
        }
    };
    if let Some(object) = host.catalog().object(subject.object) {
        find::require_owner(host, object)?;
    }
    set(host, subject, text)
}

pub fn set(host: &mut dyn TransactionAccess, subject: Address, text: Option<&str>) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();
    let old = catalog.current().comment_on(subject).map(|comment| comment.oid);
    match text.filter(|text| !text.is_empty()) {
        None => old.map_or(Ok(()), |oid| catalog.remove(txn, oid)),
        Some(text) => {
            let (oid, name) = (old.unwrap_or_else(|| catalog.new_oid()), Comment::name_for(subject));
            let is_shared = catalog.current().object(subject.object).is_some_and(|it| it.name_space().is_shared());
            catalog.put(txn, Comment { oid, name, subject, is_shared, text: text.to_owned() })
        }
    }
}
