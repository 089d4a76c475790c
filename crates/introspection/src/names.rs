//! Objects by their names as SQL spells them, for the `reg*` types and for definitions.

use crate::text_search;
use base::{Oid, Result, bail, error};
use catalog::AvailableExtension;
use catalog::{Catalog, NameSpace, Object, Routine, oids};
use syntax::quote_identifier;
use types::{ObjectKind, Type};

use crate::declare::Key;
use crate::operators::operators;
use crate::{collations, routines};

/// A name is written with its schema only if the search path would not lead to it.
#[derive(Clone)]
pub struct Names {
    pub catalog: Catalog,
    /// The search path, including the schemas that are searched implicitly.
    pub path: Vec<Oid>,
}

impl Names {
    /// The schemas in which to look for a dotted name, and its last part.
    fn locate(&self, text: &str) -> Result<(Vec<Oid>, String)> {
        let catalog = &self.catalog;
        let mut parts = split_name(text).ok_or_else(|| error!(INVALID_NAME, "invalid name syntax"))?;
        let is_current = |name: &str| catalog.database(catalog.current_database()).is_some_and(|own| own.name == name);
        let temporary = || self.path.iter().copied().find(|&it| catalog.schema(it).is_some_and(|it| it.is_temporary()));
        let schemas = match &parts[..] {
            [_] => self.path.clone(),
            [database, _, _] if !is_current(database) => {
                bail!(FEATURE_NOT_SUPPORTED, "cross-database references are not implemented: \"{}\"", parts.join("."))
            }
            [schema, _] | [_, schema, _] if schema == "pg_temp" => Vec::from_iter(temporary()),
            [schema, _] | [_, schema, _] => Vec::from_iter(catalog.schema_named(schema).map(|schema| schema.oid)),
            _ => bail!(SYNTAX_ERROR, "improper qualified name (too many dotted names): {}", parts.join(".")),
        };
        Ok((schemas, parts.pop().unwrap_or_default()))
    }

    pub fn find(&self, kind: ObjectKind, text: &str) -> Result<Oid> {
        let catalog = &self.catalog;
        let simple = || {
            split_name(text)
                .filter(|parts| parts.len() == 1)
                .map(|mut parts| parts.remove(0))
                .ok_or_else(|| error!(INVALID_NAME, "invalid name syntax"))
        };
        let (found, noun, code) = match kind {
            ObjectKind::Type => return self.find_type(text).map(|ty| ty.oid),
            ObjectKind::Function | ObjectKind::Signature => return self.find_routine(kind, text),
            ObjectKind::Operator | ObjectKind::OperatorSignature => return self.find_operator(kind, text),
            ObjectKind::Relation => {
                let (schemas, name) = self.locate(text)?;
                let shown = split_name(text).unwrap_or_default().join(".");
                return catalog
                    .find_relation(&schemas, &name)
                    .map(Object::oid)
                    .ok_or_else(|| error!(UNDEFINED_TABLE, "relation \"{shown}\" does not exist"));
            }
            ObjectKind::Schema => {
                let name = simple()?;
                let found = catalog.schema_named(&name).map(|it| it.oid);
                return found.ok_or_else(|| error!(INVALID_SCHEMA_NAME, "schema \"{name}\" does not exist"));
            }
            ObjectKind::Role => {
                let name = simple()?;
                let found = catalog.role_named(&name).map(|it| it.oid);
                return found.ok_or_else(|| error!(UNDEFINED_OBJECT, "role \"{name}\" does not exist"));
            }
            ObjectKind::SearchConfiguration | ObjectKind::SearchDictionary => {
                let (schemas, name) = self.locate(text)?;
                let noun = if kind == ObjectKind::SearchDictionary {
                    "text search dictionary"
                } else {
                    "text search configuration"
                };
                (
                    schemas.iter().find_map(|&schema| text_search::find(catalog, kind, schema, &name)),
                    noun,
                    base::SqlState::UNDEFINED_OBJECT,
                )
            }
            ObjectKind::Collation => {
                let (schemas, name) = self.locate(text)?;
                let within =
                    |&schema: &Oid| collations::by_key(catalog, Key::Name(&name)).find(|it| it.schema == schema);
                (schemas.iter().find_map(within).map(|it| it.spec.oid), "collation", base::SqlState::UNDEFINED_OBJECT)
            }
        };
        found.ok_or_else(|| base::Error::new(code, format!("{noun} \"{text}\" does not exist")))
    }

    pub fn find_type(&self, text: &str) -> Result<Type> {
        let arena = syntax::Arena::new();
        let written = syntax::parse_type_name(&arena, text)?;
        let own = self.catalog.database(self.catalog.current_database()).map(|it| &*it.name);
        if written.name.database.is_some_and(|database| Some(database) != own) {
            bail!(FEATURE_NOT_SUPPORTED, "cross-database references are not implemented: {text}");
        }
        binder::type_named(&self.catalog, &self.path, &written)
    }

    /// The routines of a name in the order of the schemas, without those that an earlier one hides.
    fn routines<'a>(&'a self, schemas: &[Oid], name: &'a str) -> Vec<&'a Routine> {
        let mut all: Vec<&Routine> = Vec::new();
        for &schema in schemas {
            let builtin = listing::routines_named(name)
                .iter()
                .map(|it| &*it.routine)
                .filter(|it| listing::schema_of(&self.catalog, it) == Some(schema));
            for routine in builtin.chain(self.catalog.routines_named(schema, name).map(|routine| &**routine)) {
                if all.iter().all(|earlier| input_types(earlier) != input_types(routine)) {
                    all.push(routine);
                }
            }
        }
        all
    }

    /// Splits `name(type, ...)`, for the kinds that have a list of types. NONE is left out of that.
    fn signature<'t>(&self, kind: ObjectKind, text: &'t str) -> Result<(&'t str, Option<Vec<Oid>>)> {
        if matches!(kind, ObjectKind::Function | ObjectKind::Operator) {
            return Ok((text, None));
        }
        let (name, rest) =
            text.split_once('(').ok_or_else(|| error!(INVALID_TEXT_REPRESENTATION, "expected a left parenthesis"))?;
        let list = rest
            .trim_end()
            .strip_suffix(')')
            .ok_or_else(|| error!(INVALID_TEXT_REPRESENTATION, "expected a right parenthesis"))?;
        let types = split_list(list)
            .filter(|ty| !ty.eq_ignore_ascii_case("none"))
            .map(|ty| self.find_type(ty).map(|ty| ty.oid));
        Ok((name, Some(types.collect::<Result<_>>()?)))
    }

    fn find_routine(&self, kind: ObjectKind, text: &str) -> Result<Oid> {
        let (name, types) = self.signature(kind, text)?;
        let (schemas, name) = self.locate(name)?;
        let mut found = self.routines(&schemas, &name);
        found.retain(|routine| types.as_ref().is_none_or(|types| input_types(routine) == *types));
        match &found[..] {
            [only] => Ok(only.oid),
            [] => bail!(UNDEFINED_FUNCTION, "function \"{text}\" does not exist"),
            _ => bail!(AMBIGUOUS_FUNCTION, "more than one function named \"{text}\""),
        }
    }

    fn find_operator(&self, kind: ObjectKind, text: &str) -> Result<Oid> {
        let (name, types) = self.signature(kind, text)?;
        let (schemas, symbol) = self.locate(name)?;
        let takes = |args: &[Type]| types.as_ref().is_none_or(|types| args.iter().map(|ty| &ty.oid).eq(types));
        let mut found = operators(&self.catalog, Key::Name(&symbol))
            .filter(|(operator, schema)| schemas.contains(schema) && takes(operator.function.args));
        match (found.next(), found.next()) {
            (Some((only, _)), None) => Ok(only.oid),
            (None, _) => bail!(UNDEFINED_FUNCTION, "operator does not exist: {text}"),
            _ => bail!(AMBIGUOUS_FUNCTION, "more than one operator named {text}"),
        }
    }

    /// An operator's symbol, or with `OperatorSignature` also its types. Its schema is added if that alone would not find it.
    fn operator_name(&self, kind: ObjectKind, oid: Oid) -> Option<String> {
        let (operator, schema) = operators(&self.catalog, Key::Oid("oid", oid)).next()?;
        let mut name = operator.symbol.to_owned();
        if kind == ObjectKind::OperatorSignature {
            let types = Vec::from_iter(operator.function.args.iter().map(|&ty| self.type_name(ty)));
            name += &format!("({}{})", if types.len() == 1 { "NONE," } else { "" }, types.join(","));
        }
        if self.find_operator(kind, &name).ok() == Some(oid) {
            return Some(name);
        }
        Some(format!("{}.{name}", quote_identifier(&self.catalog.schema(schema)?.name)))
    }

    /// Whether its name alone leads to it. `None` if there is no such object.
    pub fn is_visible(&self, kind: ObjectKind, oid: Oid) -> Option<bool> {
        let (catalog, path) = (&self.catalog, &self.path);
        let is_first = |space: fn(Oid) -> NameSpace, object: &Object| {
            path.iter().find_map(|&it| catalog.named(space(it), object.name())).map(Object::oid) == Some(oid)
        };
        Some(match kind {
            ObjectKind::Relation => is_first(
                NameSpace::Relations,
                catalog.object(oid).filter(|it| matches!(it.name_space(), NameSpace::Relations(_)))?,
            ),
            ObjectKind::Type if types::lookup(oid).is_some() => {
                self.hidden_extension_schema(AvailableExtension::of_type(oid)).is_none()
            }
            ObjectKind::Type => {
                let object =
                    catalog.containing_object(oid).filter(|it| it.type_oids().is_some_and(|own| own.contains(&oid)))?;
                let mut unhidden = path
                    .iter()
                    .take_while(|&&schema| schema != oids::PG_CATALOG || types::by_name(object.name()).is_none());
                unhidden.find_map(|&schema| catalog.type_definer(schema, object.name())).map(Object::oid)
                    == Some(object.oid())
            }
            ObjectKind::Function | ObjectKind::Signature => {
                self.routines(path, &routines::routine(catalog, oid)?.name).iter().any(|routine| routine.oid == oid)
            }
            ObjectKind::SearchConfiguration | ObjectKind::SearchDictionary => {
                let (_, name) = text_search::locate(catalog, kind, oid)?;
                path.iter().find_map(|&schema| text_search::find(catalog, kind, schema, &name)) == Some(oid)
            }
            _ if oid < oids::FIRST_USER => true,
            ObjectKind::Collation => is_first(NameSpace::Collations, catalog.object(oid)?),
            _ => path.contains(&catalog.object(oid)?.schema()?),
        })
    }

    /// The schema of an extension, unless it is on the search path.
    fn hidden_extension_schema(&self, extension: Option<Oid>) -> Option<Oid> {
        Some(self.catalog.extension(extension?)?.schema).filter(|schema| !self.path.contains(schema))
    }

    /// The name of something built in, which may come with an extension.
    pub fn builtin_name(&self, extension: Option<Oid>, name: &str) -> String {
        self.spelled(false, self.hidden_extension_schema(extension).unwrap_or_default(), name)
    }

    /// A name, with its schema unless it `is_visible`.
    fn spelled(&self, is_visible: bool, schema: Oid, name: &str) -> String {
        let schema = if is_visible { None } else { self.catalog.schema(schema) };
        match schema {
            Some(schema) if schema.is_temporary() && self.path.contains(&schema.oid) => {
                format!("pg_temp.{}", quote_identifier(name))
            }
            Some(schema) => format!("{}.{}", quote_identifier(&schema.name), quote_identifier(name)),
            None => quote_identifier(name).into_owned(),
        }
    }

    /// An object's name, always with its schema.
    pub fn qualified(&self, object: &Object) -> String {
        let schema =
            if let Object::Routine(it) = object { listing::schema_of(&self.catalog, it) } else { object.schema() };
        self.spelled(false, schema.unwrap_or_default(), object.name())
    }

    /// The name of a text search configuration with its schema, if there is such a one.
    pub fn qualified_configuration(&self, text: &str) -> Option<String> {
        let kind = ObjectKind::SearchConfiguration;
        let (schema, name) = text_search::locate(&self.catalog, kind, self.find(kind, text).ok()?)?;
        Some(self.spelled(false, schema, &name))
    }

    pub fn of(&self, kind: ObjectKind, oid: Oid) -> Option<String> {
        let catalog = &self.catalog;
        let usual = |object: &Object| Some(self.spelled(self.is_visible(kind, oid)?, object.schema()?, object.name()));
        let listed = |routine: &Routine| {
            Vec::from_iter(routine.inputs().map(|input| self.type_name(input.ty.without_typmod()))).join(",")
        };
        match kind {
            ObjectKind::Relation => usual(catalog.object(oid)?),
            ObjectKind::Type if let Some(def) = types::lookup(oid) => Some(self.type_name(def.ty())),
            ObjectKind::SearchConfiguration | ObjectKind::SearchDictionary => {
                let (schema, name) = text_search::locate(catalog, kind, oid)?;
                Some(self.spelled(self.is_visible(kind, oid)?, schema, &name))
            }
            ObjectKind::Type => catalog
                .containing_object(oid)
                .and_then(|it| Some(usual(it)? + if it.type_oids()?[1] == oid { "[]" } else { "" })),
            ObjectKind::Function => {
                let routine = routines::routine(catalog, oid)?;
                Some(self.spelled(
                    matches!(self.routines(&self.path, &routine.name)[..], [only] if only.oid == oid),
                    listing::schema_of(catalog, routine)?,
                    &routine.name,
                ))
            }
            ObjectKind::Signature => routines::routine(catalog, oid)
                .map(|routine| format!("{}({})", self.routine_name(routine), listed(routine))),
            ObjectKind::Operator | ObjectKind::OperatorSignature => self.operator_name(kind, oid),
            ObjectKind::Schema => catalog.schema(oid).map(|schema| quote_identifier(&schema.name).into_owned()),
            ObjectKind::Role => catalog.role(oid).map(|role| quote_identifier(&role.name).into_owned()),
            ObjectKind::Collation => collations::with_oid(catalog, oid).map(|it| self.collation_name(&it.spec)),
        }
    }

    pub fn relation_name(&self, oid: Oid) -> String {
        self.of(ObjectKind::Relation, oid).unwrap_or_default()
    }

    pub fn routine_name(&self, routine: &Routine) -> String {
        self.spelled(
            // A function is found among the temporary objects only if it is asked for there.
            self.is_visible(ObjectKind::Function, routine.oid) == Some(true)
                && !self.catalog.schema(routine.schema).is_some_and(|schema| schema.is_temporary()),
            listing::schema_of(&self.catalog, routine).unwrap_or_default(),
            &routine.name,
        )
    }

    pub fn collation_name(&self, spec: &types::CollationSpec) -> String {
        let schema =
            if spec.oid >= oids::FIRST_USER { self.catalog.object(spec.oid).and_then(Object::schema) } else { None };
        let name = schema.and(self.catalog.object(spec.oid)).map_or(&*spec.name, Object::name);
        self.spelled(self.is_visible(ObjectKind::Collation, spec.oid) != Some(false), schema.unwrap_or_default(), name)
    }

    /// A type's name, with its modifier.
    pub fn type_name(&self, ty: Type) -> String {
        // The collated variant of a builtin type is not built in itself.
        match types::lookup(ty.oid).is_some() {
            true => {
                match self
                    .hidden_extension_schema(AvailableExtension::of_type(ty.oid))
                    .and_then(|it| self.catalog.schema(it))
                {
                    Some(schema) => format!("{}.{}", quote_identifier(&schema.name), ty.full_name()),
                    None => ty.full_name(),
                }
            }
            false => self.of(ObjectKind::Type, ty.oid).unwrap_or_else(|| ty.full_name()),
        }
    }
}

impl deparser::Names for Names {
    fn of_type(&self, ty: Type) -> String {
        self.type_name(ty)
    }

    fn of_table(&self, table: &catalog::Table, is_hidden: bool) -> String {
        if is_hidden { self.spelled(false, table.schema, &table.name) } else { self.relation_name(table.oid) }
    }

    fn of_function(&self, function: &functions::Function) -> String {
        if let Some(routine) = self.catalog.routine(function.oid) {
            return self.routine_name(routine);
        } else if !function.result.def().is_builtin() && function.result.def().category == types::TypeCategory::Range {
            // The constructors of a range type have its name.
            return self.type_name(function.result);
        } else if function.name.starts_with("_pg_") {
            return self.spelled(
                self.path.contains(&oids::INFORMATION_SCHEMA),
                oids::INFORMATION_SCHEMA,
                function.name,
            );
        }
        let home = self.catalog.extension_schema(function.extension).unwrap_or(oids::PG_CATALOG);
        let takes_the_same =
            |routine: &Routine| routine.inputs().map(|input| input.ty.oid).eq(function.args.iter().map(|ty| ty.oid));
        let mut earlier = self.path.iter().take_while(|&&schema| schema != home);
        let is_hidden =
            earlier.any(|&schema| self.catalog.routines_named(schema, function.name).any(|it| takes_the_same(it)));
        self.spelled(self.path.contains(&home) && !is_hidden, home, function.name)
    }

    fn of_operator(&self, function: &functions::Function) -> String {
        let symbol = function.operator.unwrap_or(function.name);
        match self.hidden_extension_schema(function.extension).and_then(|home| self.catalog.schema(home)) {
            Some(schema) => format!("OPERATOR({}.{symbol})", quote_identifier(&schema.name)),
            None => symbol.to_owned(),
        }
    }

    fn of_collation(&self, collation: Option<types::Collation>) -> String {
        collation.map_or("\"default\"".to_owned(), |collation| self.collation_name(collation.spec()))
    }
}

fn input_types(routine: &Routine) -> Vec<Oid> {
    routine.inputs().map(|input| input.ty.oid).collect()
}

/// Splits at the commas outside brackets.
fn split_list(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0 && character == ','
    };
    text.split(is_separator).map(str::trim).filter(|part| !part.is_empty())
}

/// Splits at dots. What is not quoted is folded to lower case.
fn split_name(text: &str) -> Option<Vec<String>> {
    /// Far more than any name has.
    const MAX_PARTS: usize = 100;
    let (mut parts, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_ascii_start();
        let mut part = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let piece;
                (piece, rest) = quoted.split_once('"')?;
                part.extend([piece, if rest.starts_with('"') { "\"" } else { "" }]);
            }
        } else {
            let end = rest.find(|c: char| c == '.' || c.is_ascii_whitespace()).unwrap_or(rest.len());
            part = Some(rest[..end].to_ascii_lowercase()).filter(|word| !word.is_empty())?;
            rest = &rest[end..];
        }
        parts.push(types::string::clip_name(&part).to_owned());
        match rest.trim_ascii_start() {
            "" => return Some(parts),
            _ if parts.len() == MAX_PARTS => return None,
            more => rest = more.strip_prefix('.')?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::split_name;

    #[test]
    fn names_are_split_folded_and_unquoted() {
        assert_eq!(split_name(r#" Public . "My ""T"".x" "#).unwrap(), ["public", r#"My "T".x"#]);
        for bad in ["", "a.", ".a", "a b", "\"a", "\"a\"b"] {
            assert_eq!(split_name(bad), None, "{bad}");
        }
    }
}
