//! Defines sequences. The session hands out their values.

use base::{Oid, Result, TreeId, bail, error};
use catalog::{Address, Catalog, Column, ObjectPart, Persistence, RelationKind, Sequence, Table, TransactionAccess};
use storage::{LockMode, SequenceState};
use syntax::ast::{self, ObjectKind, ObjectName, QualifiedName, RelationHead, SequenceOption};
use types::Type;

use crate::Host;
use crate::object::drop::drop_tree;
use crate::object::naming::Location;
use crate::object::{find, naming};

/// Changes to a sequence keep out those who take values from it.
const CHANGING: LockMode = LockMode::ShareRowExclusive;

pub fn create(host: &mut dyn Host, head: &RelationHead, options: &[SequenceOption]) -> Result<()> {
    refuse_identity_options(options)?;
    let Some(place) = naming::locate_and_claim(host, head)? else { return Ok(()) };
    add(host, place, head.name.name, options, None).map(drop)
}

/// `owner` is a column and its type.
fn add(
    host: &mut dyn binder::Host,
    place: Location,
    name: &str,
    options: &[SequenceOption],
    owner: Option<(Address, Type)>,
) -> Result<Oid> {
    let (owned_by, ty) = (owner.map(|(column, _)| column), owner.map_or(Type::INT8, |(_, ty)| ty));
    let blank =
        Sequence { tree: TreeId(0), ty, start: 1, increment: 1, min: 1, max: 1, cache: 1, cycles: false, owned_by };
    let (mut sequence, count) = apply(host, blank, None, options, place.schema)?;
    sequence.tree = new_counter(host, place.persistence, count)?;
    let columns = [("last_value", Type::INT8), ("log_cnt", Type::INT8), ("is_called", Type::BOOL)];
    let columns = columns.map(|(name, ty)| Column { not_null: true, ..Column::new(name, ty) }).to_vec();
    let mut table = crate::table::blank(host, place, name, columns, RelationKind::Sequence(sequence))?;
    if let Some(served) = owned_by.and_then(|column| host.catalog().table(column.object)) {
        table.owner = served.owner;
        table.acl = crate::access::initial_acl(host, served.owner, Some(place.schema), catalog::Securable::Sequence);
    }
    crate::put(host, table.clone()).map(|()| table.oid)
}

/// Makes the sequence of a serial or identity column of a table that is in the catalog.
pub fn add_for_column(
    host: &mut dyn binder::Host,
    table: &Table,
    position: usize,
    options: &[SequenceOption],
) -> Result<Oid> {
    let column = &table.columns[position];
    let mut place = Location { schema: table.schema, persistence: table.persistence };
    if table.persistence.is_temporary() {
        place.persistence = Persistence::Temporary(catalog::OnCommit::PreserveRows);
    }
    let mut name = None;
    for option in options {
        match *option {
            SequenceOption::Name(written) if naming::claim(host, table.schema, written.name)? => {
                name = Some(written.name.to_owned())
            }
            SequenceOption::Name(written) => return Err(naming::already_exists(written.name)),
            SequenceOption::Type(_) => bail!(SYNTAX_ERROR, "conflicting or redundant options"),
            SequenceOption::Logged(_) if table.persistence.is_temporary() => {
                bail!(INVALID_TABLE_DEFINITION, "cannot set logged status of a temporary sequence")
            }
            SequenceOption::Logged(logged) => {
                place.persistence = if logged { Persistence::Permanent } else { Persistence::Unlogged }
            }
            _ => {}
        }
    }
    let name = name.map_or_else(
        || naming::choose(&table.name, &[&column.name], "seq", |it| naming::claim(host, table.schema, it)),
        Ok,
    )?;
    add(host, place, &name, options, Some((Address::column(table.oid, position), column.ty)))
}

fn new_counter(host: &mut dyn TransactionAccess, persistence: Persistence, count: SequenceState) -> Result<TreeId> {
    let id = crate::create_tree(host, persistence, Oid(0))?;
    let tree = host.txn().engine().tree(id)?;
    host.txn().set_sequence(&tree, count.value, count.is_called).map(|()| id)
}

/// The identity column that `sequence` belongs to.
pub fn identity_column(catalog: &Catalog, sequence: &Table) -> Option<Address> {
    let owner @ Address { object, part: ObjectPart::Column(position) } = sequence.sequence()?.owned_by? else {
        return None;
    };
    let column = catalog.table(object)?.columns.get(position)?;
    let uses_it = column.default.as_ref()?.uses.contains(&Address::whole(sequence.oid));
    (column.is_identity() && uses_it).then_some(owner)
}

pub fn of_identity(catalog: &Catalog, table: &Table, position: usize) -> Option<Oid> {
    if let Some(root) = catalog.partition_ancestors(table).last() {
        return of_identity(catalog, root, root.corresponding_column(table, position)?);
    }
    let mut owned = catalog.sequences_of(table.oid).map(|(_, sequence)| sequence);
    owned.find(|it| identity_column(catalog, it) == Some(Address::column(table.oid, position))).map(|it| it.oid)
}

fn refuse_identity_options(options: &[SequenceOption]) -> Result<()> {
    if options.iter().any(|option| matches!(option, SequenceOption::Name(_) | SequenceOption::Logged(_))) {
        bail!(SYNTAX_ERROR, "this sequence option is only for identity columns");
    }
    Ok(())
}

pub fn alter(host: &mut dyn Host, name: &QualifiedName, if_exists: bool, options: &[SequenceOption]) -> Result<()> {
    find::check_before_locking(host, name, find::require_owner)?;
    let found = find::open(host, &ObjectName::new(ObjectKind::Sequence, *name), CHANGING);
    let Some(catalog::Object::Table(sequence)) = find::optional(host, found, if_exists)? else { return Ok(()) };
    find::require_table_owner(host, &sequence)?;
    refuse_identity_options(options)?;
    let changes_owner = options.iter().any(|option| matches!(option, SequenceOption::OwnedBy(_)));
    if changes_owner && identity_column(host.catalog(), &sequence).is_some() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot change ownership of identity sequence");
    }
    change(host, sequence.oid, options)
}

/// ALTER SEQUENCE. The counter moves to a new tree, so that a rollback brings the old one back.
pub fn change(host: &mut dyn binder::Host, oid: Oid, options: &[SequenceOption]) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();
    catalog.lock_object(txn, oid, CHANGING)?;
    let Some(mut table) = catalog.current().table(oid).map(|table| Table::clone(table)) else { return Ok(()) };
    let old = *table.sequence().expect("it is a sequence");
    let tree = txn.engine().tree(old.tree)?;
    let count = txn.read_sequence(&tree, old.start)?;
    let (mut new, count) = apply(host, old, Some(count), options, table.schema)?;
    for option in options {
        if let SequenceOption::Logged(logged) = *option {
            table.persistence = if logged { Persistence::Permanent } else { Persistence::Unlogged };
        }
    }
    if !matches!(options, [SequenceOption::OwnedBy(_)]) {
        new.tree = new_counter(host, table.persistence, count)?;
        drop_tree(host.txn(), old.tree)?;
    }
    crate::put(host, Table { rows: RelationKind::Sequence(new), ..table })
}

fn limits(ty: Type) -> Result<(i64, i64)> {
    Ok(match ty.oid {
        types::oid::INT2 => (i16::MIN.into(), i16::MAX.into()),
        types::oid::INT4 => (i32::MIN.into(), i32::MAX.into()),
        types::oid::INT8 => (i64::MIN, i64::MAX),
        _ => bail!(INVALID_PARAMETER_VALUE, "sequence type must be smallint, integer, or bigint"),
    })
}

/// `count` is `None` for a new sequence, whose bounds and start then take their defaults.
fn apply(
    host: &mut dyn binder::Host,
    old: Sequence,
    count: Option<SequenceState>,
    options: &[SequenceOption],
    schema: Oid,
) -> Result<(Sequence, SequenceState)> {
    let number = |text: &str| Ok(Type::INT8.def().parse(text, &types::PlainEnv::default())?.as_int());
    let optional = |text: Option<&str>| -> Result<_> { text.map(number).transpose() };
    // For each bound: unchanged, or else its default or a value.
    let (mut min, mut max) = if count.is_none() { (Some(None), Some(None)) } else { (None, None) };
    let (mut new, mut start, mut restart) = (old, count.map(|_| old.start), None);
    for (position, option) in options.iter().enumerate() {
        if options[..position].iter().any(|earlier| std::mem::discriminant(earlier) == std::mem::discriminant(option)) {
            bail!(SYNTAX_ERROR, "conflicting or redundant options");
        }
        match *option {
            SequenceOption::Type(ref name) => new.ty = binder::resolve_type(host, name)?,
            SequenceOption::Increment(text) => new.increment = number(text)?,
            SequenceOption::Min(text) => min = Some(optional(text)?),
            SequenceOption::Max(text) => max = Some(optional(text)?),
            SequenceOption::Start(text) => start = Some(number(text)?),
            SequenceOption::Restart(text) => restart = Some(optional(text)?),
            SequenceOption::Cache(text) => new.cache = number(text)?,
            SequenceOption::Cycle(cycles) => new.cycles = cycles,
            SequenceOption::OwnedBy(path) => new.owned_by = owner(host, path, schema)?,
            SequenceOption::Name(_) | SequenceOption::Logged(_) => {}
        }
    }
    let ((lowest, highest), was, ascends) = (limits(new.ty)?, limits(old.ty)?, new.increment > 0);
    // A bound that was the limit of the old type follows the type.
    let kept = |old, old_limit, limit| if old == old_limit { limit } else { old };
    new.min = min.map_or(kept(old.min, was.0, lowest), |given| given.unwrap_or(if ascends { 1 } else { lowest }));
    new.max = max.map_or(kept(old.max, was.1, highest), |given| given.unwrap_or(if ascends { highest } else { -1 }));
    new.start = start.unwrap_or(if ascends { new.min } else { new.max });
    let restarted = restart.map(|value| SequenceState::at(value.unwrap_or(new.start), false));
    let count = restarted.or(count).unwrap_or(SequenceState::at(new.start, false));
    let Sequence { ty, min, max, cache, .. } = new;
    let outside = |what, value| match value {
        _ if value < min => Some(format!("{what} value ({value}) cannot be less than MINVALUE ({min})")),
        _ => (value > max).then(|| format!("{what} value ({value}) cannot be greater than MAXVALUE ({max})")),
    };
    let problem = match () {
        () if new.increment == 0 => Some("INCREMENT must not be zero".to_owned()),
        () if !(lowest..=highest).contains(&max) => {
            Some(format!("MAXVALUE ({max}) is out of range for sequence data type {ty}"))
        }
        () if !(lowest..=highest).contains(&min) => {
            Some(format!("MINVALUE ({min}) is out of range for sequence data type {ty}"))
        }
        () if min >= max => Some(format!("MINVALUE ({min}) must be less than MAXVALUE ({max})")),
        () if cache < 1 => Some(format!("CACHE ({cache}) must be greater than zero")),
        () => outside("START", new.start).or_else(|| outside("RESTART", count.value)),
    };
    problem.map_or(Ok((new, count)), |problem| Err(error!(INVALID_PARAMETER_VALUE, "{problem}")))
}

fn owner(host: &mut dyn binder::Host, path: &[&str], sequence_schema: Oid) -> Result<Option<Address>> {
    let (qualifiers, name, column) = match path {
        ["none"] => return Ok(None),
        [qualifiers @ .., name, column] if qualifiers.len() < 3 => (qualifiers, *name, *column),
        _ => {
            return Err(
                error!(SYNTAX_ERROR, "invalid OWNED BY option").hint("Specify OWNED BY table.column or OWNED BY NONE.")
            );
        }
    };
    let (schema, database) = (qualifiers.last().copied(), qualifiers.iter().rev().nth(1).copied());
    let table =
        binder::open_table(host, &ast::QualifiedName { database, schema, name, offset: 0 }, LockMode::AccessShare)?;
    if table.sequence().is_some() {
        bail!(WRONG_OBJECT_TYPE, "sequence cannot be owned by relation \"{name}\"");
    } else if table.schema != sequence_schema {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "sequence must be in same schema as table it is linked to");
    }
    find::require_table_owner(host, &table)?;
    find::column(&table, column).map(|position| Some(Address::column(table.oid, position)))
}
