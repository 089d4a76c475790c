//! Names objects in messages.

use catalog::{Address, CatalogAccess, Object, ObjectPart};
use syntax::quote_identifier;

/// Such as `column a of table t`.
pub fn describe(host: &dyn CatalogAccess, address: Address) -> String {
    let catalog = host.catalog();
    let Some(object) = catalog.containing_object(address.object) else { return format!("object {}", address.object) };
    let unsearched = object
        .name_space()
        .schema()
        .and_then(|it| catalog.schema(it))
        .filter(|it| !host.schemas(true).contains(&it.name));
    let schema = unsearched.map(|schema| format!("{}.", quote_identifier(&schema.name))).unwrap_or_default();
    let noun = if let Object::Routine(_) = object { "function" } else { object.noun() };
    let mut whole = format!("{noun} {schema}{}", quote_identifier(object.name()));
    match (object, address.part) {
        (Object::Cast(cast), _) => format!("cast from {} to {}", cast.source, cast.target),
        (Object::DefaultGrants(defaults), _) => {
            format!(
                "default privileges on new objects belonging to role {}",
                catalog.role(defaults.role).map_or("", |role| &role.name)
            )
        }
        (Object::Routine(routine), _) => {
            let types: Vec<_> = routine.inputs().map(|input| input.ty.to_string()).collect();
            whole += &format!("({})", types.join(","));
            whole
        }
        (Object::Table(table), ObjectPart::Column(at)) => format!("column {} of {whole}", table.columns[at].name),
        (Object::Table(table), ObjectPart::Default(at)) => {
            format!("default value for column {} of {whole}", table.columns[at].name)
        }
        (Object::Table(table), ObjectPart::Constraint(oid)) => {
            let name = table.constraints.iter().find(|it| it.oid == oid).map_or("", |it| &it.name);
            format!("constraint {name} on {whole}")
        }
        (Object::Table(table), ObjectPart::Trigger(oid)) => {
            format!("trigger {} on {whole}", table.trigger(oid).map_or("", |it| &it.name))
        }
        (Object::Table(table), ObjectPart::Policy(oid)) => {
            format!("policy {} on {whole}", table.policy(oid).map_or("", |it| &it.name))
        }
        _ => whole,
    }
}
