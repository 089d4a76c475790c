//! SQL that the catalog keeps: views, defaults, checks, index expressions and the bodies of standard functions.
//!
//! It is kept as it was written, with what its names and strings meant then. Binding it again consults those meanings and
//! not the search path, so it outlasts renames and changes of settings, and no release has to read another's trees.

use base::Oid;

use crate::{Address, Cast, CastContext, CastMethod, ObjectPart};

#[derive(Clone, Debug, Default)]
pub struct Sql {
    /// The OID of a default in `pg_attrdef`, or of a view's rule in `pg_rewrite`.
    pub oid: Oid,
    pub text: String,
    pub meanings: Vec<Meaning>,
    pub constants: Vec<Constant>,
    /// What it depends on.
    pub uses: Vec<Address>,
    /// The casts of users that it applies. It needs only their functions, so it outlasts DROP CAST.
    pub casts: Vec<UsedCast>,
    /// Whether it was written when `name` had the default collation, and a cast to a domain dropped the value's.
    pub has_old_collations: bool,
}

/// What a [`Cast`] was when a text was written.
#[derive(Clone, Debug)]
pub struct UsedCast {
    pub source: Oid,
    pub target: Oid,
    pub context: CastContext,
    pub method: CastMethod,
}

impl From<&Cast> for UsedCast {
    fn from(cast: &Cast) -> UsedCast {
        UsedCast {
            source: cast.source.oid,
            target: cast.target.oid,
            context: cast.context,
            method: cast.method.clone(),
        }
    }
}

/// The kinds of name that are looked up apart from one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Relation,
    Type,
    Routine,
    Collation,
    Statistics,
}

/// What a name in the text stands for. A routine's name can have several meanings. A name with none is built in.
#[derive(Clone, Debug, PartialEq)]
pub struct Meaning {
    pub name_kind: NameKind,
    /// The schema, if the text names one.
    pub schema: Option<String>,
    pub name: String,
    pub oid: Oid,
    /// The names that the columns of a relation or a row type had, by position. That of a dropped one is empty.
    pub columns: Vec<String>,
}

/// What a string was read as. `'now'`, `'1/2/3'` or `'orders'::regclass` would not be read the same again.
#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    pub text: String,
    pub ty: Oid,
    pub typmod: i32,
    /// A row of that one column.
    pub row: Vec<u8>,
}

impl Sql {
    /// The positions of the columns of `table` that it reads.
    pub fn columns_of(&self, table: Oid) -> impl Iterator<Item = usize> {
        self.uses.iter().filter_map(move |used| match used.part {
            ObjectPart::Column(position) if used.object == table => Some(position),
            _ => None,
        })
    }

    /// An expression over the row of one table, for a copy of that table. `position` says where each column went.
    #[must_use]
    pub fn for_copy(&self, from: Oid, to: Oid, oid: Oid, position: &dyn Fn(usize) -> Option<usize>) -> Sql {
        let mut copy = Sql { oid, ..self.clone() };
        for meaning in copy.meanings.iter_mut().filter(|it| it.oid == from && it.name_kind == NameKind::Relation) {
            meaning.oid = to;
            for (old, name) in std::mem::take(&mut meaning.columns).into_iter().enumerate() {
                if let Some(new) = position(old) {
                    meaning.columns.resize(meaning.columns.len().max(new + 1), String::new());
                    meaning.columns[new] = name;
                }
            }
        }
        for used in copy.uses.iter_mut().filter(|used| used.object == from) {
            if let ObjectPart::Column(old) = used.part {
                *used = position(old).map_or(*used, |new| Address::column(to, new));
            } else {
                used.object = to;
            }
        }
        copy
    }
}
