//! SQL/JSON's forms in a definition that is to be deparsed. Their clauses cannot be recovered from the calls that they
//! become, so each is kept as a template of its text.

use base::Result;
use functions::CastContext;
use ir::Expr;
use ir::source_form::Notation;
use syntax::ast::{
    self, Json, JsonBehavior, JsonColumn, JsonFormat, JsonFunction, JsonInput, JsonOutput, JsonQuery, JsonRows,
    JsonSource, JsonTable, JsonWrapper,
};
use types::Type;

use super::text;
use crate::Binder;
use crate::source_form::spelled;

struct TemplateBuilder<'b, 'h> {
    binder: &'b mut Binder<'h>,
    template: String,
    parts: Vec<Expr>,
}

impl Binder<'_> {
    pub(crate) fn spelled_json(&mut self, json: &Json, offset: u32) -> Result<Expr> {
        if let Json::Construct { aggregate: Some(_), .. } = json {
            // The call is noted as any aggregate's is. Only the conversion of its result is left out.
            let bound = self.json(json, offset)?;
            let result =
                *crate::query::group::columns_read(&bound)?.first().expect("an aggregate gives its result in a column");
            return Ok(Expr::column(result, bound.ty).written_as(Notation::JsonAggregate));
        }
        let mut builder = TemplateBuilder { binder: self, template: String::new(), parts: Vec::new() };
        let ty = builder.form(json, offset)?;
        Ok(spelled(builder.template, builder.parts, ty))
    }

    pub(super) fn spelled_json_table(&mut self, table: &JsonTable) -> Result<Expr> {
        let mut builder = TemplateBuilder { binder: self, template: String::new(), parts: Vec::new() };
        builder.input("JSON_TABLE({line 4}", &table.document)?;
        builder.rows(", ", &table.rows, table.passing, 4, &mut 0)?;
        builder.words(" ERROR ON ERROR", table.on_error == Some(JsonBehavior::Error));
        Ok(spelled(builder.template + "{line 0})", builder.parts, Type::VOID))
    }
}

impl TemplateBuilder<'_, '_> {
    fn words(&mut self, words: &str, applies: bool) {
        self.template += if applies { words } else { "" };
    }

    fn part(&mut self, before: &str, style: &str, part: Expr) {
        self.template += &format!("{before}{{{style}{}}}", self.parts.len());
        self.parts.push(part);
    }

    fn format(&mut self, format: JsonFormat) {
        self.template += match format {
            JsonFormat::Unspecified => "",
            JsonFormat::Json => " FORMAT JSON",
            JsonFormat::Encoded { .. } => " FORMAT JSON ENCODING UTF8",
        };
    }

    /// Adds an input value to the template, and gives its type.
    fn input(&mut self, before: &str, input: &JsonInput) -> Result<Type> {
        let value = self.binder.json_operand(&input.expr)?.expr;
        let ty = value.ty;
        self.part(before, "", value);
        if !super::is_json(ty) {
            self.format(input.format);
        }
        Ok(ty)
    }

    /// Gives the type of the result, which is `natural` unless the text says otherwise.
    fn returning(&mut self, before: &str, output: Option<JsonOutput>, natural: Type) -> Result<Type> {
        let ty = self.binder.json_output(output)?.unwrap_or(natural);
        self.part(before, "type ", Expr::null(ty));
        if let Some(output) = output
            && ty.oid == types::oid::JSONB
        {
            self.format(output.format);
        }
        Ok(ty)
    }

    /// Builds the template for one SQL/JSON form, and gives the type of its result.
    fn form(&mut self, json: &Json, offset: u32) -> Result<Type> {
        self.template = json.label().unwrap_or_default().to_uppercase() + "(";
        let unformatted = |expr| JsonInput { expr, format: JsonFormat::Unspecified };
        let ty = match *json {
            Json::Construct { is_object, entries, absent_on_null, unique_keys, returning, .. } => {
                let mut types = Vec::new();
                for (position, entry) in entries.iter().enumerate() {
                    let is_key = is_object && position % 2 == 0;
                    let separator = if position == 0 { "" } else { ", " };
                    if is_key {
                        let key = self.binder.operand(&entry.expr)?.expr;
                        types.push(key.ty);
                        self.part(separator, "", key);
                    } else {
                        types.push(self.input(if is_object { " : " } else { separator }, entry)?);
                    }
                }
                let nulls = if absent_on_null { " ABSENT ON NULL" } else { " NULL ON NULL" };
                self.words(nulls, absent_on_null == is_object && !entries.is_empty());
                self.words(" WITH UNIQUE KEYS", unique_keys);
                self.returning(" RETURNING ", returning, super::natural_type(types.into_iter()))?
            }
            Json::ArrayOfQuery { rows, format, returning } => {
                let ast::QueryBody::Select(ast::Select { from: [ast::FromItem::Subquery { query, .. }], .. }) =
                    rows.body
                else {
                    unreachable!("the parser selects the rows from the query")
                };
                let bound = self.binder.subquery(query, offset)?;
                let natural = super::natural_type(bound.output.iter().map(|column| column.ty));
                // PostgreSQL shows it as the aggregate that it stands for.
                self.template = "( SELECT JSON_ARRAYAGG(q.a".to_owned();
                self.format(format);
                let ty = self.returning(" RETURNING ", returning, natural)?;
                let rows = crate::expr::subquery(ir::SubqueryKind::Array, bound.query, natural);
                self.part(") AS \"json_arrayagg\"{line 3}FROM (", "query ", rows);
                self.template += ") q(a)";
                ty
            }
            Json::Parse { input, unique_keys } => {
                self.input("", &input)?;
                self.words(" WITH UNIQUE KEYS", unique_keys);
                Type::JSON
            }
            Json::Scalar(value) => self.input("", &unformatted(value)).map(|_| Type::JSON)?,
            Json::Serialize { input, returning } => {
                self.input("", &input)?;
                self.returning(" RETURNING ", returning, Type::TEXT)?
            }
            Json::Is { value, kind, unique_keys } => {
                let value = self.binder.json_operand(&value)?.expr;
                self.template = "{open 0}".to_owned();
                self.part("", "operand ", value);
                self.words(" IS JSON", true);
                self.words(&format!(" {}", kind.to_uppercase()), kind != "value");
                self.words(" WITH UNIQUE KEYS", unique_keys);
                self.template += "{close 0}";
                return Ok(Type::BOOL);
            }
            Json::Query { source, query } => self.query(source, query)?,
        };
        self.template.push(')');
        Ok(ty)
    }

    fn query(&mut self, source: JsonSource, query: JsonQuery) -> Result<Type> {
        self.input("", &source.document)?;
        let path = self.binder.operand(&source.path)?;
        let path = self.binder.convert(path, Type::JSONPATH, CastContext::Explicit)?;
        self.part(", ", "bare ", path);
        for (position, (value, name)) in source.passing.iter().enumerate() {
            self.input(if position == 0 { " PASSING " } else { ", " }, value)?;
            self.part(" AS ", "name ", text(name));
        }
        let ty = match query.function {
            JsonFunction::Exists => Type::BOOL,
            JsonFunction::Value => self.returning(" RETURNING ", query.returning, Type::TEXT)?,
            JsonFunction::Query => self.returning(" RETURNING ", query.returning, Type::JSONB)?,
        };
        self.clauses(query, ty).map(|()| ty)
    }

    fn path(&mut self, before: &str, path: &str) -> Result<()> {
        let path = Type::JSONPATH.parse(path, self.binder.host)?;
        self.part(before, "bare ", Expr::constant(path, Type::JSONPATH));
        Ok(())
    }

    /// `indent` is that of its clauses. `unnamed` counts the paths that have no name.
    fn rows(
        &mut self,
        before: &str,
        rows: &JsonRows,
        passing: &[(JsonInput, &str)],
        indent: usize,
        unnamed: &mut usize,
    ) -> Result<()> {
        base::stack::check()?;
        self.path(before, rows.path)?;
        let name = rows.name.map_or_else(|| format!("json_table_path_{unnamed}"), |name| name.name.to_owned());
        *unnamed += usize::from(rows.name.is_none());
        self.part(" AS ", "name ", text(&name));
        let [outer, inner] = [indent, indent + 4].map(|spaces| format!("{{line {spaces}}}"));
        for (position, (value, name)) in passing.iter().enumerate() {
            self.input(&if position == 0 { format!("{outer}PASSING{inner}") } else { format!(",{inner}") }, value)?;
            self.part(" AS ", "name ", text(name));
        }
        // Nested columns come after the others, wherever they are written.
        let mut columns: Vec<_> = rows.columns.iter().collect();
        columns.sort_by_key(|column| matches!(column, JsonColumn::Nested(_)));
        for (position, column) in columns.into_iter().enumerate() {
            self.template += &if position == 0 { format!("{outer}COLUMNS ({inner}") } else { format!(",{inner}") };
            match *column {
                JsonColumn::Nested(rows) => self.rows("NESTED PATH ", &rows, &[], indent + 4, unnamed)?,
                JsonColumn::Ordinality(name) => {
                    self.part("", "name ", text(name.name));
                    self.template += " FOR ORDINALITY";
                }
                JsonColumn::Computed { name, path, query } => self.column(name.name, path, query)?,
            }
        }
        self.template += &format!("{outer})");
        Ok(())
    }

    fn column(&mut self, name: &str, path: Option<&str>, mut query: JsonQuery) -> Result<()> {
        self.part("", "name ", text(name));
        let ty = self.returning(" ", query.returning, Type::TEXT)?;

        if query.function == JsonFunction::Value && super::is_structured(ty) {
            query.function = JsonFunction::Query;
        }
        self.words(" FORMAT JSON", query.function == JsonFunction::Query && super::is_string(ty));
        self.words(" EXISTS", query.function == JsonFunction::Exists);
        let mut by_name = b"$.".to_vec();
        types::json::put_string(name, &mut by_name)?;
        self.path(" PATH ", path.unwrap_or(&String::from_utf8_lossy(&by_name)))?;
        self.clauses(query, ty)
    }

    /// `ty` is that of the result.
    fn clauses(&mut self, query: JsonQuery, ty: Type) -> Result<()> {
        if query.function == JsonFunction::Query {
            self.template += match query.wrapper {
                None | Some(JsonWrapper::Without) => " WITHOUT WRAPPER",
                Some(JsonWrapper::Conditional) => " WITH CONDITIONAL WRAPPER",
                Some(JsonWrapper::Unconditional) => " WITH UNCONDITIONAL WRAPPER",
            };
            self.template += if query.omits_quotes == Some(true) { " OMIT QUOTES" } else { " KEEP QUOTES" };
        }
        for (behavior, occasion) in [(query.on_empty, " ON EMPTY"), (query.on_error, " ON ERROR")] {
            let words = match behavior {
                None | Some(JsonBehavior::Null | JsonBehavior::Truth(Some(false))) => continue,
                Some(JsonBehavior::Error) => " ERROR",
                Some(JsonBehavior::Truth(Some(true))) => " TRUE",
                Some(JsonBehavior::Truth(None)) => " UNKNOWN",
                Some(JsonBehavior::EmptyArray) => " EMPTY ARRAY",
                Some(JsonBehavior::EmptyObject) => " EMPTY OBJECT",
                Some(JsonBehavior::Default(value)) => {
                    let mut value = self.binder.operand(value)?;
                    if value.is_unknown() {
                        value.expr = self.binder.cast(value.clone(), ty, value.offset)?;
                    }
                    self.part(" DEFAULT ", "", value.expr);
                    ""
                }
            };
            self.template += &format!("{words}{occasion}");
        }
        Ok(())
    }
}
