//! Evaluates SQL/JSON paths (`jsonpath`), by the rules of the SQL standard and of PostgreSQL's `jsonpath_exec.c`.
//!
//! A path maps a document to a sequence of items. Each accessor is applied to each item so far, depth first. On
//! `{"a": [1, 5, 9]}`, the path `$.a[*] ? (@ > 2)` goes from the object to the array, to 1, 5 and 9, and to 5 and 9.
//!
//! In lax mode, the default, an accessor unwraps an array where it needs a single item, and finding nothing is no error. In
//! strict mode both are errors.

mod datetime;
mod evaluate;
mod item;
mod method;
mod predicate;

use std::cell::RefCell;
use std::sync::Arc;

use base::{Error, Result, bail};
use bumpalo::Bump;
pub(crate) use evaluate::{Evaluator, Variables};
use functions::{Call, Function, builtins};
pub(crate) use item::Item;
use types::Value;
use types::json::{JsonType, Jsonb, JsonbBuilder, JsonbView};
use types::jsonpath::Path;

use crate::rows;

/// Why a path has no result.
pub(crate) enum PathError {
    /// The data does not suit the path. A filter takes that for "unknown", and `silent` or ON ERROR suppresses it.
    Suppressible(Error),
    Fatal(Error),
}

impl PathError {
    /// Classifies an error: it is suppressible if the data is to blame.
    pub fn of(error: Error) -> PathError {
        if crate::is_data_error(&error) { PathError::Suppressible(error) } else { PathError::Fatal(error) }
    }
}

impl From<Error> for PathError {
    fn from(error: Error) -> PathError {
        PathError::Fatal(error)
    }
}

impl From<PathError> for Error {
    fn from((PathError::Suppressible(error) | PathError::Fatal(error)): PathError) -> Error {
        error
    }
}

pub(crate) type PathResult<T = ()> = Result<T, PathError>;

macro_rules! suppressible {
    ($($error:tt)*) => { $crate::path::PathError::Suppressible(base::error!($($error)*)) };
}
use suppressible;

macro_rules! queries {
    ($volatility:ident $suffix:literal) => {
        builtins! {
            $volatility (concat!("jsonb_path_exists", $suffix)) [call]
                (target: JSONB, path: JSONPATH, vars: JSONB = "'{}'", silent: BOOL = "false") -> BOOL
            {
                Query::new(call, target, path, vars, silent)?.exists()?
            }
            $volatility (concat!("jsonb_path_match", $suffix)) [call]
                (target: JSONB, path: JSONPATH, vars: JSONB = "'{}'", silent: BOOL = "false") -> BOOL
            {
                Query::new(call, target, path, vars, silent)?.matches()?
            }
            $volatility (concat!("jsonb_path_query", $suffix)) [call]
                (target: JSONB, path: JSONPATH, vars: JSONB = "'{}'", silent: BOOL = "false") -> JSONB rows
            {
                rows(Query::new(call, target, path, vars, silent)?.items(|items| types::cost::collect_values(items.iter().map(Item::to_value)))?)
            }
            $volatility (concat!("jsonb_path_query_array", $suffix)) [call]
                (target: JSONB, path: JSONPATH, vars: JSONB = "'{}'", silent: BOOL = "false") -> JSONB
            {
                Query::new(call, target, path, vars, silent)?.items(wrapped)?
            }
            $volatility (concat!("jsonb_path_query_first", $suffix)) [call]
                (target: JSONB, path: JSONPATH, vars: JSONB = "'{}'", silent: BOOL = "false") -> JSONB
            {
                Query::new(call, target, path, vars, silent)?.items(|items| items.first().map(Item::to_value).transpose())?
            }
        }
    };
}

pub(crate) static WITHOUT_ZONE: &[Function] = queries!(immutable "");
pub(crate) static WITH_ZONE: &[Function] = queries!(stable "_tz");

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "jsonb_path_exists_opr" operator "@?" [call] (target: JSONB, path: JSONPATH) -> BOOL {
        Query::new(call, target, path, &Jsonb::EMPTY_OBJECT.into(), true)?.exists()?
    }
    immutable "jsonb_path_match_opr" operator "@@" [call] (target: JSONB, path: JSONPATH) -> BOOL {
        Query::new(call, target, path, &Jsonb::EMPTY_OBJECT.into(), true)?.matches()?
    }
};

/// Parses a path. Each thread caches recent ones, since a statement mostly uses the same few row after row.
pub(crate) fn parsed(text: &str) -> Result<Arc<Path>> {
    const KEPT_PATHS: usize = 32;
    const KEPT_BYTES: usize = 1024;
    thread_local! {
        static RECENT: RefCell<Vec<(Box<str>, Arc<Path>)>> = const { RefCell::new(Vec::new()) };
    }
    let known = RECENT.with_borrow(|recent| recent.iter().find(|(known, _)| **known == *text).map(|it| it.1.clone()));
    if let Some(path) = known {
        return Ok(path);
    }
    // Parsing may yield to another task of this thread, so the list is not borrowed meanwhile.
    let path = Arc::new(Path::parse(text)?);
    if text.len() <= KEPT_BYTES {
        RECENT.with_borrow_mut(|recent| {
            recent.truncate(KEPT_PATHS - 1);
            recent.insert(0, (text.into(), path.clone()));
        });
    }
    Ok(path)
}

pub(crate) fn wrapped(items: &[Item]) -> Result<Value> {
    JsonbBuilder::build(|out| out.array(|out| items.iter().try_for_each(|item| item.put(out))))
}

/// A call of one of the `jsonb_path_` functions.
struct Query<'a> {
    env: &'a dyn types::Env,
    uses_zone: bool,
    target: Jsonb<'a>,
    path: Arc<Path>,
    vars: Jsonb<'a>,
    silent: bool,
}

impl<'a> Query<'a> {
    fn new(call: &'a Call, target: &'a Value, path: &str, vars: &'a Value, silent: bool) -> Result<Self> {
        let (target, vars) = (Jsonb::of(target), Jsonb::of(vars));
        if vars.json_type() != JsonType::Object {
            bail!(INVALID_PARAMETER_VALUE, "\"vars\" argument is not an object");
        }
        let uses_zone = call.function.volatility == functions::Volatility::Stable;
        Ok(Query { env: call.env, uses_zone, target, path: parsed(path)?, vars, silent })
    }

    fn evaluator<'e>(&'e self, arena: &'e Bump) -> Evaluator<'e> {
        Evaluator::new(&self.path, self.target, Variables::Object(self.vars), self.uses_zone, self.env, arena)
    }

    fn unless_silent<T>(&self, outcome: PathResult<T>) -> Result<Option<T>> {
        match outcome {
            Err(PathError::Suppressible(_)) if self.silent => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    fn exists(&self) -> Result<Option<bool>> {
        self.unless_silent(self.evaluator(&Bump::new()).exists())
    }

    /// Runs the path and passes its items to `read`. A silent query that fails gives the items that it found until then.
    fn items<T>(&self, read: impl FnOnce(&[Item]) -> Result<T>) -> Result<T> {
        let arena = Bump::new();
        let (items, outcome) = self.evaluator(&arena).items();
        self.unless_silent(outcome)?;
        read(&items)
    }

    fn matches(&self) -> Result<Option<bool>> {
        self.items(|items| match if let [only] = items { only.view() } else { None } {
            Some(JsonbView::Boolean(value)) => Ok(Some(value)),
            Some(JsonbView::Null) => Ok(None),
            _ => self.unless_silent(Err(suppressible!(
                SINGLETON_SQL_JSON_ITEM_REQUIRED,
                "single boolean result is expected"
            ))),
        })
    }
}
