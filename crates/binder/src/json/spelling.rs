//! SQL/JSON's forms in a definition that is to be shown. Their clauses cannot be told from the calls that they become.

use base::Result;
use ir::Expr;
use syntax::ast::{
    self, Json, JsonBehavior, JsonColumn, JsonFormat, JsonInput, JsonOutput, JsonQuery, JsonRows, JsonSource,
    JsonTable, JsonWrapper,
};
use types::Type;

use super::text;
use crate::Binder;
use crate::names::resolve_type;

struct Speller<'b, 'h> {
    binder: &'b mut Binder<'h>,
    template: String,
    parts: Vec<Expr>,
}

impl Binder<'_> {
    pub(crate) fn spelled_json(&mut self, json: &Json, offset: u32) -> Result<Expr> {
        // Aggregates become calls that have names of their own.
        if matches!(json, Json::Construct { aggregate: Some(_), .. } | Json::ArrayOfQuery { .. }) {
            return self.json(json, offset);
        }
        self.shows_definition = false;
        let bound = self.json(json, offset);
        self.shows_definition = true;
        let mut speller = Speller { binder: self, template: String::new(), parts: Vec::new() };
        let ty = bound?.ty;
        speller.form(json)?;
        Ok(crate::spelling::spelled(speller.template, speller.parts, ty))
    }

    pub(super) fn spelled_json_table(&mut self, table: &JsonTable) -> Result<Expr> {
        let mut speller = Speller { binder: self, template: String::new(), parts: Vec::new() };
        speller.input("JSON_TABLE(", &table.document)?;
        speller.rows(", ", &table.rows, table.passing)?;
        speller.words(" ERROR ON ERROR", table.on_error == Some(JsonBehavior::Error));
        Ok(crate::spelling::spelled(speller.template + ")", speller.parts, Type::VOID))
    }
}

impl Speller<'_, '_> {
    fn words(&mut self, words: &str, applies: bool) {
        self.template += if applies { words } else { "" };
    }

    fn part(&mut self, before: &str, style: &str, part: Expr) {
        self.template += &format!("{before}{{{style}{}}}", self.parts.len());
        self.parts.push(part);
    }

    fn expr(&mut self, before: &str, expr: &ast::Expr) -> Result<()> {
        self.binder.json_operand(expr).map(|value| self.part(before, "", value.expr))
    }

    fn input(&mut self, before: &str, input: &JsonInput) -> Result<()> {
        self.expr(before, &input.expr).map(|()| self.words(" FORMAT JSON", input.format != JsonFormat::Unspecified))
    }

    fn returning(&mut self, before: &str, output: Option<JsonOutput>) -> Result<()> {
        if let Some(JsonOutput { ty, format }) = output {
            let ty = resolve_type(self.binder.host, &ty)?;
            self.part(before, "type ", Expr::null(ty));
            self.words(" FORMAT JSON", format != JsonFormat::Unspecified);
        }
        Ok(())
    }

    fn form(&mut self, json: &Json) -> Result<()> {
        self.template = json.label().unwrap_or_default().to_uppercase() + "(";
        match *json {
            Json::Construct { is_object, entries, absent_on_null, unique_keys, returning, .. } => {
                for (position, entry) in entries.iter().enumerate() {
                    let separator = if is_object && position % 2 == 1 { " : " } else { ", " };
                    self.input(if position == 0 { "" } else { separator }, entry)?;
                }
                let nulls = if absent_on_null { " ABSENT ON NULL" } else { " NULL ON NULL" };
                self.words(nulls, absent_on_null == is_object && !entries.is_empty());
                self.words(" WITH UNIQUE KEYS", unique_keys);
                self.returning(" RETURNING ", returning)?;
            }
            Json::Parse { input, unique_keys } => {
                self.input("", &input).map(|()| self.words(" WITH UNIQUE KEYS", unique_keys))?
            }
            Json::Scalar(value) => self.expr("", &value)?,
            Json::Serialize { input, returning } => {
                self.input("", &input).and_then(|()| self.returning(" RETURNING ", returning))?
            }
            Json::Is { value, kind, unique_keys } => {
                self.expr("", &value)?;
                self.words(" IS JSON", true);
                self.words(&format!(" {}", kind.to_uppercase()), kind != "value");
                self.words(" WITH UNIQUE KEYS", unique_keys);
            }
            Json::Query { source, query } => self.query(source, query)?,
            Json::ArrayOfQuery { .. } => unreachable!("it is not spelled"),
        }
        self.template.push(')');
        Ok(())
    }

    fn query(&mut self, source: JsonSource, query: JsonQuery) -> Result<()> {
        self.input("", &source.document)?;
        let path = self.binder.operand(&source.path)?;
        self.part(", ", "", path.expr);
        self.passing(source.passing)?;
        self.returning(" RETURNING ", query.returning)?;
        self.clauses(query)
    }

    fn passing(&mut self, variables: &[(JsonInput, &str)]) -> Result<()> {
        for (position, (value, name)) in variables.iter().enumerate() {
            self.input(if position == 0 { " PASSING " } else { ", " }, value)?;
            self.part(" AS ", "name ", text(name));
        }
        Ok(())
    }

    fn path(&mut self, before: &str, path: &str) {
        self.part(before, "", Expr::constant(path.into(), Type::UNKNOWN));
    }

    fn rows(&mut self, before: &str, rows: &JsonRows, passing: &[(JsonInput, &str)]) -> Result<()> {
        base::stack::check()?;
        self.path(before, rows.path);
        rows.name.into_iter().for_each(|name| self.part(" AS ", "name ", text(name.name)));
        self.passing(passing)?;
        for (position, column) in rows.columns.iter().enumerate() {
            self.template += if position == 0 { " COLUMNS (" } else { ", " };
            match *column {
                JsonColumn::Nested(rows) => self.rows("NESTED PATH ", &rows, &[])?,
                JsonColumn::Ordinality(name) => {
                    self.part("", "name ", text(name.name));
                    self.template += " FOR ORDINALITY";
                }
                JsonColumn::Computed { name, path, query } => {
                    self.part("", "name ", text(name.name));
                    self.returning(" ", query.returning)?;
                    self.words(" EXISTS", query.function == ast::JsonFunction::Exists);
                    path.into_iter().for_each(|path| self.path(" PATH ", path));
                    self.clauses(query)?;
                }
            }
        }
        self.template.push(')');
        Ok(())
    }

    fn clauses(&mut self, query: JsonQuery) -> Result<()> {
        self.template += match query.wrapper {
            None => "",
            Some(JsonWrapper::Without) => " WITHOUT WRAPPER",
            Some(JsonWrapper::Conditional) => " WITH CONDITIONAL WRAPPER",
            Some(JsonWrapper::Unconditional) => " WITH UNCONDITIONAL WRAPPER",
        };
        self.template += query.omits_quotes.map_or("", |omits| if omits { " OMIT QUOTES" } else { " KEEP QUOTES" });
        for (behavior, occasion) in [(query.on_empty, " ON EMPTY"), (query.on_error, " ON ERROR")] {
            let words = match behavior {
                None => continue,
                Some(JsonBehavior::Error) => " ERROR",
                Some(JsonBehavior::Null) => " NULL",
                Some(JsonBehavior::Truth(truth)) => truth.map_or(" UNKNOWN", |is| if is { " TRUE" } else { " FALSE" }),
                Some(JsonBehavior::EmptyArray) => " EMPTY ARRAY",
                Some(JsonBehavior::EmptyObject) => " EMPTY OBJECT",
                Some(JsonBehavior::Default(value)) => {
                    let value = self.binder.operand(value)?;
                    self.part(" DEFAULT ", "", value.expr);
                    ""
                }
            };
            self.template += &format!("{words}{occasion}");
        }
        Ok(())
    }
}
