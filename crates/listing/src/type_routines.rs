//! What `pg_type` says of a type beyond its definition: its routines, and how PostgreSQL lays out its values.

use std::collections::HashMap;
use std::sync::LazyLock;

use base::Oid;
use types::{TypeDef, TypeKind, oid};

use crate::facts::{lines, oids, type_named};

/// A routine that the type lacks is zero.
#[derive(Clone, Copy, Default)]
pub struct TypeFacts {
    /// The letters of `typalign` and `typstorage`.
    pub alignment: u8,
    pub storage: u8,
    pub input: Oid,
    pub output: Oid,
    pub receive: Oid,
    pub send: Oid,
    pub typmod_input: Oid,
    pub typmod_output: Oid,
    pub subscript: Oid,
}

/// Those of the built-in types, without the arrays.
pub(crate) static BUILTIN: LazyLock<HashMap<Oid, TypeFacts>> = LazyLock::new(|| {
    let read = |[name, layout, routines]: [&str; 3]| {
        let [input, output, receive, send, typmod_input, typmod_output, subscript] = oids(routines);
        let (alignment, storage) = (layout.as_bytes()[0], layout.as_bytes()[1]);
        let facts =
            TypeFacts { alignment, storage, input, output, receive, send, typmod_input, typmod_output, subscript };
        Some((type_named(name)?.oid, facts))
    };
    lines("type").filter_map(read).collect()
});

/// The routines that serve all types of a kind. [`derived`](crate::derived) lists them with those of the built-in types.
pub(crate) const ARRAY: TypeFacts = TypeFacts { subscript: Oid(6179), ..generic(b'x', [750, 751, 2400, 2401]) };
pub(crate) const ENUM: TypeFacts = generic(b'p', [3506, 3507, 3532, 3533]);
pub(crate) const DOMAIN: TypeFacts = generic(b'x', [2597, 0, 2598, 0]);

const fn generic(storage: u8, [input, output, receive, send]: [u32; 4]) -> TypeFacts {
    TypeFacts {
        alignment: b'i',
        storage,
        input: Oid(input),
        output: Oid(output),
        receive: Oid(receive),
        send: Oid(send),
        typmod_input: Oid(0),
        typmod_output: Oid(0),
        subscript: Oid(0),
    }
}

pub fn type_facts(def: &TypeDef) -> TypeFacts {
    let holding = |part: &TypeDef| if type_facts(part).alignment == b'd' { b'd' } else { b'i' };
    match (def.kind, def.element) {
        _ if let Some(&facts) = BUILTIN.get(&def.oid) => facts,
        (TypeKind::Domain(base), _) => {
            let TypeFacts { alignment, storage, output, send, .. } = type_facts(base.def());
            TypeFacts { alignment, storage, output, send, ..DOMAIN }
        }
        (TypeKind::Row { .. }, _) => BUILTIN[&oid::RECORD],
        (TypeKind::Enum(_), _) => ENUM,
        (TypeKind::Range { subtype, .. }, _) => TypeFacts { alignment: holding(subtype), ..BUILTIN[&oid::INT4RANGE] },
        (TypeKind::Multirange(range), _) => TypeFacts { alignment: holding(range), ..BUILTIN[&oid::INT4MULTIRANGE] },
        (TypeKind::Base, Some(element)) => {
            let TypeFacts { typmod_input, typmod_output, .. } = type_facts(element);
            TypeFacts { alignment: holding(element), typmod_input, typmod_output, ..ARRAY }
        }
        (TypeKind::Base, None) => unreachable!("each built-in type has a line"),
    }
}
