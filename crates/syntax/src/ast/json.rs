//! The constructors, predicates and query functions of SQL/JSON.

use super::{Alias, Call, Expr, Ident, Query, TypeName};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Json<'a> {
    /// `JSON_OBJECT`, whose entries are keys and values by turns, or `JSON_ARRAY`. Each may be an aggregate.
    Construct {
        is_object: bool,
        entries: &'a [JsonInput<'a>],
        absent_on_null: bool,
        unique_keys: bool,
        returning: Option<JsonOutput<'a>>,
        /// It has the aggregate's clauses.
        aggregate: Option<&'a Call<'a>>,
    },
    /// `JSON_ARRAY(query)`. `rows` selects each row of that query as a record.
    ArrayOfQuery {
        rows: &'a Query<'a>,
        format: JsonFormat,
        returning: Option<JsonOutput<'a>>,
    },
    /// `JSON(text)`
    Parse {
        input: JsonInput<'a>,
        unique_keys: bool,
    },
    Scalar(Expr<'a>),
    Serialize {
        input: JsonInput<'a>,
        returning: Option<JsonOutput<'a>>,
    },
    /// `kind` is `value`, `scalar`, `array` or `object`.
    Is {
        value: Expr<'a>,
        kind: &'static str,
        unique_keys: bool,
    },
    Query {
        source: JsonSource<'a>,
        query: JsonQuery<'a>,
    },
}

impl Json<'_> {
    pub fn label(&self) -> Option<&'static str> {
        Some(match self {
            Json::Construct { is_object: true, aggregate: None, .. } => "json_object",
            Json::Construct { is_object: true, .. } => "json_objectagg",
            Json::Construct { aggregate: None, .. } | Json::ArrayOfQuery { .. } => "json_array",
            Json::Construct { .. } => "json_arrayagg",
            Json::Parse { .. } => "json",
            Json::Scalar(_) => "json_scalar",
            Json::Serialize { .. } => "json_serialize",
            Json::Is { .. } => return None,
            Json::Query { query, .. } => match query.function {
                JsonFunction::Exists => "json_exists",
                JsonFunction::Value => "json_value",
                JsonFunction::Query => "json_query",
            },
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonFormat {
    Unspecified,
    Json,
    Encoded { is_utf8: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JsonInput<'a> {
    pub expr: Expr<'a>,
    pub format: JsonFormat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JsonOutput<'a> {
    pub ty: TypeName<'a>,
    pub format: JsonFormat,
}

/// A document, and the path that is applied to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JsonSource<'a> {
    pub document: JsonInput<'a>,
    pub path: Expr<'a>,
    pub passing: &'a [(JsonInput<'a>, &'a str)],
}

/// What is made of the items that a path finds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JsonQuery<'a> {
    pub function: JsonFunction,
    pub returning: Option<JsonOutput<'a>>,
    pub wrapper: Option<JsonWrapper>,
    pub omits_quotes: Option<bool>,
    pub on_empty: Option<JsonBehavior<'a>>,
    pub on_error: Option<JsonBehavior<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonFunction {
    Exists,
    Value,
    Query,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonWrapper {
    Without,
    Conditional,
    Unconditional,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonBehavior<'a> {
    Error,
    Null,
    /// `TRUE`, `FALSE` or `UNKNOWN`.
    Truth(Option<bool>),
    EmptyArray,
    EmptyObject,
    Default(&'a Expr<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JsonTable<'a> {
    pub document: JsonInput<'a>,
    pub passing: &'a [(JsonInput<'a>, &'a str)],
    pub rows: JsonRows<'a>,
    pub on_error: Option<JsonBehavior<'a>>,
    pub alias: Option<Alias<'a>>,
    pub offset: u32,
}

/// A path whose items are rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JsonRows<'a> {
    pub path: &'a str,
    pub name: Option<Ident<'a>>,
    pub columns: &'a [JsonColumn<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonColumn<'a> {
    Ordinality(Ident<'a>),
    /// `query` is a JSON_VALUE unless its clauses say otherwise. Its type may yet make it a JSON_QUERY.
    Computed {
        name: Ident<'a>,
        path: Option<&'a str>,
        query: JsonQuery<'a>,
    },
    Nested(JsonRows<'a>),
}
