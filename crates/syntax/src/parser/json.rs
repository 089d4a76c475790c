//! The grammar of SQL/JSON.

use base::{Result, error};

use super::Parser;
use crate::Keyword::{self, *};
use crate::ast::*;

impl<'a> Parser<'a> {
    /// One of the functions, from its keyword on.
    pub(super) fn json_function(&mut self, keyword: Keyword) -> Result<ExprKind<'a>> {
        let mut call = Call::plain(QualifiedName::builtin(keyword.as_str(), self.offset()), &[]);
        self.advance();
        self.expect_char(b'(')?;
        let mut json = match keyword {
            JSON => Json::Parse { input: self.json_input()?, unique_keys: self.unique_keys() },
            JSON_SCALAR => Json::Scalar(self.expr()?),
            JSON_SERIALIZE => Json::Serialize { input: self.json_input()?, returning: self.json_returning()? },
            JSON_EXISTS => self.json_query(JsonFunction::Exists)?,
            JSON_VALUE => self.json_query(JsonFunction::Value)?,
            JSON_QUERY => self.json_query(JsonFunction::Query)?,
            JSON_ARRAY if self.at_query() => self.json_array_of_query()?,
            _ => {
                let is_object = matches!(keyword, JSON_OBJECT | JSON_OBJECTAGG);
                let is_aggregate = matches!(keyword, JSON_OBJECTAGG | JSON_ARRAYAGG);
                let mut entries = self.vec();
                let mut has_more = is_aggregate || !self.at_char(b')') && !self.at(RETURNING);
                while has_more {
                    if is_object {
                        let key = self.expr()?;
                        if entries.is_empty() && !is_aggregate && (self.at_char(b',') || self.at_char(b')')) {
                            return self.json_object_of_arrays(key, call.name.offset);
                        } else if !self.eat(VALUE) {
                            self.expect_char(b':')?;
                        }
                        entries.push(JsonInput { expr: key, format: JsonFormat::Unspecified });
                    }
                    entries.push(self.json_input()?);
                    has_more = !is_aggregate && self.eat_char(b',');
                }
                if keyword == JSON_ARRAYAGG {
                    call.order_by = self.order_by()?;
                }
                let on_null = self.eat_one_of(&[(ABSENT, true), (NULL, false)]);
                if on_null.is_some() {
                    self.expect_phrase(&[ON, NULL])?;
                }
                let absent_on_null = on_null.unwrap_or(!is_object);
                let unique_keys = is_object && self.unique_keys();
                let entries = entries.into_bump_slice();
                let returning = self.json_returning()?;
                Json::Construct { is_object, entries, absent_on_null, unique_keys, returning, aggregate: None }
            }
        };
        self.expect_char(b')')?;
        if let (Json::Construct { aggregate, entries, .. }, JSON_OBJECTAGG | JSON_ARRAYAGG) = (&mut json, keyword) {
            call.args = self.slice(&entries.iter().map(|entry| entry.expr).collect::<Vec<_>>());
            self.require(!self.at(WITHIN))?;
            self.aggregate_clauses(&mut call)?;
            *aggregate = Some(self.alloc(call));
        }
        Ok(ExprKind::Json(self.alloc(json)))
    }

    /// Parses the rest of `json_object(text[] [, text[]])`, the ordinary function that shares the constructor's name.
    fn json_object_of_arrays(&mut self, first: Expr<'a>, offset: u32) -> Result<ExprKind<'a>> {
        let others = if self.eat_char(b',') { self.list(Self::expr)? } else { &[] };
        self.expect_char(b')')?;
        Ok(self.builtin_call("json_object", &[&[first], others].concat(), offset))
    }

    fn json_array_of_query(&mut self) -> Result<Json<'a>> {
        let name = Ident { name: "json_array", offset: self.offset() };
        let source =
            FromItem::Subquery { query: self.query()?, lateral: false, alias: Some(Alias { name, columns: &[] }) };
        let at = |kind| Expr { kind, offset: name.offset };
        let row = at(ExprKind::Row(self.slice(&[at(ExprKind::Star(self.slice(&[name.name])))])));
        let select = Select {
            targets: self.slice(&[SelectItem { expr: row, alias: None }]),
            from: self.slice(&[source]),
            ..Select::default()
        };
        let rows = self.alloc(Query::of(QueryBody::Select(self.alloc(select))));
        Ok(Json::ArrayOfQuery { rows, format: self.json_format()?, returning: self.json_returning()? })
    }

    /// What follows `IS` or `IS NOT`.
    pub(super) fn json_test(&mut self, value: Expr<'a>) -> ExprKind<'a> {
        self.advance();
        let kind = self.eat_one_of(&[(VALUE, "value"), (SCALAR, "scalar"), (ARRAY, "array"), (OBJECT, "object")]);
        let test = Json::Is { value, kind: kind.unwrap_or("value"), unique_keys: self.unique_keys() };
        ExprKind::Json(self.alloc(test))
    }

    fn unique_keys(&mut self) -> bool {
        let is_unique = self.eat_pair(WITH, UNIQUE);
        if is_unique || self.eat_pair(WITHOUT, UNIQUE) {
            self.eat(KEYS);
        }
        is_unique
    }

    fn json_format(&mut self) -> Result<JsonFormat> {
        if !self.eat_pair(FORMAT, JSON) {
            return Ok(JsonFormat::Unspecified);
        }
        let Some(Ident { name, offset }) = self.after(ENCODING, Self::ident)? else { return Ok(JsonFormat::Json) };
        match name.to_ascii_lowercase().as_str() {
            "utf8" => Ok(JsonFormat::Encoded { is_utf8: true }),
            "utf16" | "utf32" => Ok(JsonFormat::Encoded { is_utf8: false }),
            _ => Err(error!(INVALID_PARAMETER_VALUE, "unrecognized JSON encoding: {name}").at(offset)),
        }
    }

    fn json_input(&mut self) -> Result<JsonInput<'a>> {
        Ok(JsonInput { expr: self.expr()?, format: self.json_format()? })
    }

    fn json_output(&mut self) -> Result<JsonOutput<'a>> {
        Ok(JsonOutput { ty: self.type_name()?, format: self.json_format()? })
    }

    fn json_returning(&mut self) -> Result<Option<JsonOutput<'a>>> {
        self.after(RETURNING, Self::json_output)
    }

    fn passing(&mut self) -> Result<&'a [(JsonInput<'a>, &'a str)]> {
        let variable = |p: &mut Self| Ok((p.json_input()?, p.expect(AS).and_then(|()| p.label())?.name));
        Ok(self.after(PASSING, |p| p.list(variable))?.unwrap_or_default())
    }

    fn json_query(&mut self, function: JsonFunction) -> Result<Json<'a>> {
        let document = self.json_input()?;
        self.expect_char(b',')?;
        let source = JsonSource { document, path: self.expr()?, passing: self.passing()? };
        let returning = if function == JsonFunction::Exists { None } else { self.json_returning()? };
        Ok(Json::Query { source, query: self.json_clauses(function, returning)? })
    }

    fn json_clauses(&mut self, function: JsonFunction, returning: Option<JsonOutput<'a>>) -> Result<JsonQuery<'a>> {
        let mut query =
            JsonQuery { function, returning, wrapper: None, omits_quotes: None, on_empty: None, on_error: None };
        if function == JsonFunction::Query {
            query.wrapper = self.wrapper()?;
            query.omits_quotes = self.eat_one_of(&[(KEEP, false), (OMIT, true)]);
            if query.omits_quotes.is_some() {
                self.expect(QUOTES)?;
                self.eat_phrase(&[ON, SCALAR, STRING])?;
            }
        }
        query.on_error = self.behavior()?;
        if query.on_error.is_some() && function != JsonFunction::Exists && self.eat(EMPTY) {
            query.on_empty = std::mem::replace(&mut query.on_error, self.behavior()?);
        }
        if query.on_error.is_some() {
            self.expect(ERROR)?;
        }
        Ok(query)
    }

    fn wrapper(&mut self) -> Result<Option<JsonWrapper>> {
        let wrapper = match self.eat_one_of(&[(WITH, true), (WITHOUT, false)]) {
            None => return Ok(None),
            Some(false) => JsonWrapper::Without,
            Some(true) => self
                .eat_one_of(&[(CONDITIONAL, JsonWrapper::Conditional), (UNCONDITIONAL, JsonWrapper::Unconditional)])
                .unwrap_or(JsonWrapper::Unconditional),
        };
        self.eat(ARRAY);
        self.expect(WRAPPER).map(|()| Some(wrapper))
    }

    /// Parses the start of an ON EMPTY or ON ERROR clause, up to and including `ON`.
    fn behavior(&mut self) -> Result<Option<JsonBehavior<'a>>> {
        use JsonBehavior::{EmptyArray, EmptyObject, Error, Null, Truth};
        let words = [
            (ERROR, Error),
            (NULL, Null),
            (TRUE, Truth(Some(true))),
            (FALSE, Truth(Some(false))),
            (UNKNOWN, Truth(None)),
        ];
        let behavior = match self.eat_one_of(&words) {
            Some(behavior) => behavior,
            None if self.eat(EMPTY) => {
                self.eat_one_of(&[(ARRAY, EmptyArray), (OBJECT, EmptyObject)]).unwrap_or(EmptyArray)
            }
            None if self.eat(DEFAULT) => JsonBehavior::Default(self.expr_ref()?),
            None => return Ok(None),
        };
        self.expect(ON).map(|()| Some(behavior))
    }

    pub(super) fn json_table(&mut self) -> Result<FromItem<'a>> {
        let offset = self.offset();
        self.advance();
        let table = self.parenthesized(|p| {
            let document = p.json_input()?;
            p.expect_char(b',')?;
            let Expr { kind, offset: path_offset } = p.expr()?;
            let ExprKind::Literal(Literal::String(path)) = kind else {
                let message = "only string constants are supported in JSON_TABLE path specification";
                return Err(error!(FEATURE_NOT_SUPPORTED, "{message}").at(path_offset));
            };
            let name = p.after(AS, Self::ident)?;
            let passing = p.passing()?;
            let rows = JsonRows { path, name, columns: p.json_columns()? };
            let on_error = p.behavior()?;
            if on_error.is_some() {
                p.expect(ERROR)?;
            }
            Ok(JsonTable { document, passing, rows, on_error, alias: None, offset })
        })?;
        let alias = self.alias()?;
        Ok(FromItem::JsonTable(self.alloc(JsonTable { alias, ..table })))
    }

    fn json_columns(&mut self) -> Result<&'a [JsonColumn<'a>]> {
        self.expect(COLUMNS)?;
        self.nested(|p| p.parenthesized_list(Self::json_column))
    }

    fn json_column(&mut self) -> Result<JsonColumn<'a>> {
        if self.at(NESTED) && (self.next_keyword() == Some(PATH) || super::is_text_string(self.peek(1))) {
            self.advance();
            self.eat(PATH);
            let path = self.string()?;
            let name = self.after(AS, Self::ident)?;
            return Ok(JsonColumn::Nested(JsonRows { path, name, columns: self.json_columns()? }));
        }
        let name = self.ident()?;
        if self.eat_phrase(&[FOR, ORDINALITY])? {
            return Ok(JsonColumn::Ordinality(name));
        }
        let output = self.json_output()?;
        let is_plain = output.format == JsonFormat::Unspecified;
        let function = if is_plain && self.eat(EXISTS) { JsonFunction::Exists } else { JsonFunction::Query };
        let path = self.after(PATH, Self::string)?;
        let mut query = self.json_clauses(function, Some(output))?;
        if function == JsonFunction::Query && is_plain && query.wrapper.is_none() && query.omits_quotes.is_none() {
            query.function = JsonFunction::Value;
        }
        Ok(JsonColumn::Computed { name, path, query })
    }
}
