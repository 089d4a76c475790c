//! Hosted builtins: those that need more of their session than [`Env`] offers, such as `nextval` or `pg_cancel_backend`.
//!
//! Each is written against a *capability*, a narrow trait that names what it needs. This crate cannot name those traits, so
//! the call takes a detour. The executor calls a stub, like any other builtin. The stub makes an [upcall](types::Upcalls) with
//! the function's slot, and the session finds the real body in its [`HostedFunctions`] and lends itself as that capability.

use base::{Oid, Result};
use types::{Callee, Env, Upcall, Upcalls, Value};

use crate::{Body, Call, Function, Rows};

/// A builtin that needs the capability `C`. [`builtins!`](crate::builtins) declares them, after `for C;`.
pub struct Hosted<C: ?Sized + 'static> {
    /// The declaration. Its own body is a stub that makes the upcall.
    pub function: Function,
    pub body: HostedBody<C>,
}

pub enum HostedBody<C: ?Sized> {
    Scalar(fn(&mut Call<C>, &[&Value]) -> Result<Value>),
    Set(fn(&mut Call<C>, &[&Value]) -> Result<Rows>),
}

impl Body {
    /// The stubs of functions that the session runs: hosted builtins, and the routines that users define.
    pub const SCALAR_UPCALL: Body = Body::Scalar(|call, args| {
        let (session, upcall) = call.upcall()?;
        session.call_scalar(upcall, args)
    });
    pub const SET_UPCALL: Body = Body::Set(|call, args| {
        let (session, upcall) = call.upcall()?;
        session.call_set(upcall, args)
    });
}

impl<'a> Call<'a> {
    /// The session, and how to ask it for this call.
    pub fn upcall(&mut self) -> Result<(&mut dyn Upcalls, Upcall<'a>)> {
        let Call { function, arg_types, result_type, .. } = *self;
        let callee = if function.is_builtin() { Callee::Builtin(function.slot) } else { Callee::Routine(function.oid) };
        Ok((self.env.upcalls()?, Upcall { callee, arg_types, result_type }))
    }
}

type Entry<S, T> = Box<dyn Fn(&mut S, Upcall, &[&Value]) -> Result<T> + Send + Sync>;

/// The bodies of all hosted builtins by their slots, for sessions of the type `S`.
pub struct HostedFunctions<S> {
    scalars: Vec<Entry<S, Value>>,
    sets: Vec<Entry<S, Rows>>,
}

impl<S> Default for HostedFunctions<S> {
    fn default() -> Self {
        HostedFunctions { scalars: Vec::new(), sets: Vec::new() }
    }
}

impl<S: Env> HostedFunctions<S> {
    /// Makes a table of builtins callable. `lend` turns a session into their capability.
    pub fn register<C: ?Sized>(&mut self, table: &[Hosted<C>], extension: Option<Oid>, lend: fn(&mut S) -> &mut C) {
        let (mut scalar_slots, mut set_slots) = (self.scalars.len().., self.sets.len()..);
        let with_slot = |hosted: &Hosted<C>| {
            let slots = if let HostedBody::Scalar(_) = hosted.body { &mut scalar_slots } else { &mut set_slots };
            Function { slot: slots.next().expect("the range has no end"), extension, ..hosted.function }
        };
        let functions: &'static [Function] = Vec::from_iter(table.iter().map(with_slot)).leak();
        for (function, hosted) in functions.iter().zip(table) {
            match hosted.body {
                HostedBody::Scalar(body) => self.scalars.push(entry(function, body, lend)),
                HostedBody::Set(body) => self.sets.push(entry(function, body, lend)),
            }
        }
        crate::register(functions);
    }

    pub fn call_scalar(&self, slot: usize, session: &mut S, upcall: Upcall, args: &[&Value]) -> Result<Value> {
        self.scalars[slot](session, upcall, args)
    }

    pub fn call_set(&self, slot: usize, session: &mut S, upcall: Upcall, args: &[&Value]) -> Result<Rows> {
        self.sets[slot](session, upcall, args)
    }
}

fn entry<S: Env, C: ?Sized + 'static, T: 'static>(
    function: &'static Function,
    body: fn(&mut Call<C>, &[&Value]) -> Result<T>,
    lend: fn(&mut S) -> &mut C,
) -> Entry<S, T> {
    Box::new(move |session, Upcall { arg_types, result_type, .. }, args| {
        body(&mut Call { env: lend(session), function, arg_types, result_type }, args)
    })
}
