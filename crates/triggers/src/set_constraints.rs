//! SET CONSTRAINTS.

use base::{Oid, Result, bail};
use catalog::{Catalog, Constraint, Deferral, NameKind, NameSpace};
use syntax::ast::QualifiedName;

use crate::Host;
use crate::firing::fire_deferred;
use crate::queue::Mode;

/// No names means all.
pub fn set_constraints(host: &mut impl Host, names: &[QualifiedName], is_deferred: bool) -> Result<()> {
    let mut modes = Vec::new();
    if names.is_empty() {
        modes.push(Mode { constraint: None, is_deferred });
    }
    for name in names {
        let (schemas, catalog) = (binder::schemas_for(host, NameKind::Relation, name)?, host.catalog());
        let mut by_schema = schemas.iter().map(|&schema| constraints_named(catalog, schema, name.name));
        let Some(found) = by_schema.find(|found| !found.is_empty()) else {
            bail!(UNDEFINED_OBJECT, "constraint \"{}\" does not exist", name.name);
        };
        for constraint in found {
            if is_deferred && constraint.deferral == Deferral::NotDeferrable {
                bail!(WRONG_OBJECT_TYPE, "constraint \"{}\" is not deferrable", name.name);
            }
            for oid in with_copies_in_partitions(catalog, constraint) {
                modes.push(Mode { constraint: Some(oid), is_deferred });
            }
        }
    }
    host.trigger_queue().state().modes.extend(modes);
    if is_deferred { Ok(()) } else { fire_deferred(host, false) }
}

/// Several tables of a schema may each have one.
fn constraints_named<'c>(catalog: &'c Catalog, schema: Oid, name: &str) -> Vec<&'c Constraint> {
    let tables = catalog.objects_in(NameSpace::Relations(schema)).filter_map(|object| catalog.table(object.oid()));
    tables.filter_map(|table| table.constraint_named(name)).collect()
}

fn with_copies_in_partitions(catalog: &Catalog, constraint: &Constraint) -> Vec<Oid> {
    let table = catalog.containing_object(constraint.oid).map_or(Oid(0), |table| table.oid());
    let mut oids = vec![constraint.oid];
    // Each partition comes after its parent.
    for partition in catalog.with_descendants(table).into_iter().skip(1) {
        for copy in &partition.constraints {
            if copy.parent.is_some_and(|parent| oids.contains(&parent)) {
                oids.push(copy.oid);
            }
        }
        let triggers = partition.triggers.iter().filter(|it| it.parent.is_some() && it.name == constraint.name);
        oids.extend(triggers.filter_map(|trigger| trigger.constraint));
    }
    oids
}
