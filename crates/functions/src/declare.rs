//! The macros that declare builtins.

/// Declares a table of builtins:
///
/// ```text
/// pub static BUILTINS: &[Function] = builtins! {
///     immutable "starts_with" operator "^@" (text: TEXT, prefix: TEXT) -> BOOL { text.starts_with(prefix) }
///     stable "now" [call] () -> TIMESTAMPTZ { call.env.transaction_timestamp() }
///     immutable "int4" cast Explicit (b: BOOL) -> INT4 { i64::from(b) }
///     immutable "num_nulls" [call, args] (_first: ANY?) variadic -> INT4 { .. }
///     immutable "jsonb_strip_nulls" (target: JSONB, strip_in_arrays: BOOL = "false") -> JSONB { .. }
///     immutable "unnest" (array: ANYARRAY) -> ANYELEMENT rows { .. }
///     immutable "json_each" (object: JSON) -> RECORD ["key": TEXT, "value": JSON] rows { .. }
/// };
/// ```
///
/// An argument arrives as the Rust type that `argument!` gives it. One marked `?` arrives as an `Option`, and makes the
/// function see NULLs. A body yields anything that converts to a `Value`, or with `rows` an iterator of results, and
/// may use `?`. Names in brackets are OUT parameters: with several, the body yields records of `call.result_type`.
/// A call may name the arguments as they are named here, and leave out those that have a default, which is SQL.
///
/// After `for dyn Capability;` it declares [hosted](crate::Hosted) builtins, whose `call.env` is that capability.
#[macro_export]
macro_rules! builtins {
    (for $capability:ty; $($declarations:tt)*) => { $crate::builtins!(@table [$capability] $($declarations)*) };
    (@table $capability:tt $(
        $volatility:ident $name:tt $(operator $operator:literal)? $(cast $cast:ident)?
        $([$call:ident $(, $args:ident)?])? ($($params:tt)*) $($variadic:ident)? -> $result:ident
        $([$($output:literal: $output_type:ident),*])? $($rows:ident)?
        { $($body:tt)* }
    )*) => {
        &[$($crate::builtins!(@entry $capability [$($rows)?] {
            oid: $crate::base::Oid(0),
            extension: None,
            arg_names: $crate::builtins!(@names $($params)*),
            defaults: $crate::builtins!(@defaults $($params)*),
            #[allow(unused_parens)]
            name: $name,
            operator: $crate::builtins!(@option $($operator)?),
            cast: $crate::builtins!(@option $($crate::CastContext::$cast)?),
            args: $crate::builtins!(@types $($params)*),
            variadic: !stringify!($($variadic)?).is_empty(),
            result: $crate::types::Type::$result,
            volatility: $crate::builtins!(@$volatility),
            strict: $crate::builtins!(@strict $($params)*),
            intrinsic: None,
            outputs: $crate::builtins!(@outputs $($($output $output_type)*)?),
            slot: 0,
        } |_call, _args| {
            $(let $call = _call; $(let $args = _args;)?)?
            let mut _rest = _args.iter().copied();
            $crate::builtins!(@bind _rest $($params)*);
            $($body)*
        })),*]
    };
    (@entry [] $rows:tt { $($fields:tt)* } $($body:tt)*) => {
        $crate::Function { $($fields)* body: $crate::builtins!(@body Body $rows $($body)*) }
    };
    (@entry [$capability:ty] $rows:tt { $($fields:tt)* } $($body:tt)*) => {
        $crate::Hosted::<$capability> {
            function: $crate::Function { $($fields)* body: $crate::builtins!(@stub $rows) },
            body: $crate::builtins!(@body HostedBody $rows $($body)*),
        }
    };
    (@stub []) => { $crate::Body::SCALAR_UPCALL };
    (@stub [rows]) => { $crate::Body::SET_UPCALL };
    (@outputs $($name:literal $type:ident)*) => {
        &[$($crate::types::Field { name: $name, ty: $crate::types::Type::$type }),*]
    };
    (@immutable) => { $crate::Volatility::Immutable };
    (@stable) => { $crate::Volatility::Stable };
    (@volatile) => { $crate::Volatility::Volatile };
    (@option) => { None };
    (@option $value:expr) => { Some($value) };
    (@types $($arg:ident: $type:ident $(?)? $(= $default:literal)?),* $(,)?) => { &[$($crate::types::Type::$type),*] };
    (@names $($arg:ident: $type:ident $(?)? $(= $default:literal)?),* $(,)?) => { &[$(stringify!($arg)),*] };
    (@defaults $($arg:ident: $type:ident $(?)? $(= $default:literal)?),* $(,)?) => { &[$($($default,)?)*] };
    (@strict $($arg:ident: $type:ident $(= $default:literal)?),* $(,)?) => { true };
    (@strict $($params:tt)*) => { false };
    (@bind $rest:ident) => {};
    (@bind $rest:ident $arg:ident: $type:ident ? $(= $default:literal)? $(, $($more:tt)*)?) => {
        let $arg = $rest.next().filter(|value| !value.is_null()).map(|value| $crate::argument!($type value));
        $crate::builtins!(@bind $rest $($($more)*)?);
    };
    (@bind $rest:ident $arg:ident: $type:ident $(= $default:literal)? $(, $($more:tt)*)?) => {
        let value = $rest.next().expect("the binder counts arguments");
        let $arg = $crate::argument!($type value);
        $crate::builtins!(@bind $rest $($($more)*)?);
    };
    (@body $kind:ident [] |$call:ident, $args:ident| $body:block) => {
        $crate::$kind::Scalar(|$call, $args| Ok($crate::types::Value::from($body)))
    };
    (@body $kind:ident [rows] |$call:ident, $args:ident| $body:block) => {
        $crate::$kind::Set(|$call, $args| Ok(Box::new($body)))
    };
    ($($declarations:tt)*) => { $crate::builtins!(@table [] $($declarations)*) };
}

/// Declares builtins that cannot be called by name, each as a static of its own.
#[macro_export]
macro_rules! unlisted {
    ($($(#[$doc:meta])* $name:ident = { $($declaration:tt)* })*) => {
        $($(#[$doc])* pub static $name: &$crate::Function = &$crate::builtins! { $($declaration)* }[0];)*
    };
}

/// Unwraps an argument by its SQL type. Polymorphic ones stay `&Value`.
#[doc(hidden)]
#[macro_export]
macro_rules! argument {
    (BOOL $value:ident) => {
        $value.as_bool()
    };
    (FLOAT4 $value:ident) => {
        $value.as_float()
    };
    (FLOAT8 $value:ident) => {
        $value.as_float()
    };
    (NUMERIC $value:ident) => {
        $value.as_numeric()
    };
    (ACLITEM $value:ident) => {
        $value.as_str()
    };
    (ACLITEM_ARRAY $value:ident) => {
        $value.as_array()
    };
    (PG_NODE_TREE $value:ident) => {
        $value.as_str()
    };
    (XML $value:ident) => {
        $value.as_str()
    };
    (CSTRING $value:ident) => {
        $value.as_str()
    };
    (PG_NDISTINCT $value:ident) => {
        $value.as_str()
    };
    (PG_DEPENDENCIES $value:ident) => {
        $value.as_str()
    };
    (PG_MCV_LIST $value:ident) => {
        $value.as_str()
    };
    (OIDVECTOR $value:ident) => {
        $value.as_array()
    };
    (TXID_SNAPSHOT $value:ident) => {
        $crate::types::Snapshot::parse($value.as_str())?
    };
    (CITEXT $value:ident) => {
        $value.as_str()
    };
    (HSTORE $value:ident) => {
        $value
    };
    (TSVECTOR $value:ident) => {
        $crate::types::search::TsVector::of($value)
    };
    (TSQUERY $value:ident) => {
        $crate::types::search::TsQuery::of($value)?
    };
    (FLOAT4_ARRAY $value:ident) => {
        $value.as_array()
    };
    (CHAR_ARRAY $value:ident) => {
        $value.as_array()
    };
    (TEXT $value:ident) => {
        $value.as_str()
    };
    (VARCHAR $value:ident) => {
        $value.as_str()
    };
    (BPCHAR $value:ident) => {
        $value.as_str()
    };
    (NAME $value:ident) => {
        $value.as_str()
    };
    (BYTEA $value:ident) => {
        $value.as_bytes()
    };
    (BIT $value:ident) => {
        $value.as_bytes()
    };
    (VARBIT $value:ident) => {
        $value.as_bytes()
    };
    (UUID $value:ident) => {
        $value.as_bytes()
    };
    (INET $value:ident) => {
        $crate::types::network::Inet::unpack($value.as_bytes())
    };
    (CIDR $value:ident) => {
        $crate::types::network::Inet::unpack($value.as_bytes())
    };
    (INT8_ARRAY $value:ident) => {
        $value.as_array()
    };
    (FLOAT8_ARRAY $value:ident) => {
        $value.as_array()
    };
    (INTERVAL $value:ident) => {
        $value.as_interval()
    };
    (ANYARRAY $value:ident) => {
        $value.as_array()
    };
    (INT4_ARRAY $value:ident) => {
        $value.as_array()
    };
    (PG_SNAPSHOT $value:ident) => {
        $crate::types::Snapshot::parse($value.as_str())?
    };
    (ANYCOMPATIBLEARRAY $value:ident) => {
        $value.as_array()
    };
    (RECORD $value:ident) => {
        $value.as_record()
    };
    (ANY $value:ident) => {
        $value
    };
    (ANYELEMENT $value:ident) => {
        $value
    };
    (ANYNONARRAY $value:ident) => {
        $value
    };
    (ANYENUM $value:ident) => {
        $value
    };
    (ANYRANGE $value:ident) => {
        $value
    };
    (ANYMULTIRANGE $value:ident) => {
        $value
    };
    (JSON $value:ident) => {
        $value
    };
    (JSONB $value:ident) => {
        $value
    };
    (JSONPATH $value:ident) => {
        $value.as_str()
    };
    (TEXT_ARRAY $value:ident) => {
        $value.as_array()
    };
    (ANYCOMPATIBLE $value:ident) => {
        $value
    };
    ($integer:ident $value:ident) => {
        $value.as_int()
    };
}
