//! Overload resolution: chooses among the functions or operators of one name, by the steps that PostgreSQL's manual gives
//! under "Type Conversion" (its `func_select_candidate`).
//!
//! A candidate that takes exactly the arguments' types wins at once. Otherwise these steps narrow the field until one is
//! left:
//!
//! 1. Keep those that all arguments can be converted to implicitly.
//! 2. Keep those with the most exact matches.
//! 3. Keep those with the most exact matches or *preferred* types, as `float8` is among numbers and `text` among strings.
//! 4. Guess a category for each `unknown` argument, strings first.
//! 5. If all known arguments have one type, take the unknown ones to have it too.
//!
//! For `sqrt(4)`, both `sqrt(float8)` and `sqrt(numeric)` pass step 1, and neither matches in step 2. Step 3 picks `float8`.

use base::{Result, bail};

use functions::{CastContext, Function};
use types::{Type, TypeCategory, oid};

use crate::stored::UserCasts;
use crate::typing::coerce::can_coerce;
use crate::typing::polymorphism::Polymorphism;

pub(crate) enum Choice {
    One(Candidate),
    None,
    Ambiguous,
}

/// How a call is written, apart from the types of its arguments.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallNotation<'a> {
    /// The names of the last arguments, which are written `name => value`.
    pub names: &'a [&'a str],
    /// The last argument is marked VARIADIC.
    pub variadic: bool,
}

/// An overload, lined up with the arguments of a call.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub function: &'static Function,
    /// The parameter that each argument is for. Empty if they come in order.
    pub parameters: Vec<usize>,
    /// Its variadic parameter takes all the arguments from there on.
    pub expands: bool,
}

impl Candidate {
    pub fn plain(function: &'static Function) -> Candidate {
        Candidate { function, parameters: Vec::new(), expands: false }
    }

    fn new(function: &'static Function, count: usize, notation: CallNotation) -> Option<Candidate> {
        let declared = function.args.len();
        let required = function.args.len() - function.defaults.len();
        let expands = function.variadic && !notation.variadic && count >= declared;
        if notation.names.is_empty() {
            return (expands || (required..=declared).contains(&count))
                .then(|| Candidate { expands, ..Candidate::plain(function) });
        }
        let positional = count - notation.names.len();
        let named = |name: &&str| position_of(function, name).filter(|&at| at >= positional);
        let parameters: Vec<_> =
            (0..positional).map(Some).chain(notation.names.iter().map(named)).collect::<Option<_>>()?;
        let is_complete = (0..required).all(|parameter| parameters.contains(&parameter));
        (is_complete && (notation.variadic || !function.variadic)).then_some(Candidate {
            function,
            parameters,
            expands,
        })
    }

    /// The declared type of an argument.
    fn declared(&self, position: usize) -> Type {
        match self.function.args {
            [fixed @ .., last] if self.expands && position >= fixed.len() => match last.oid {
                oid::ANYARRAY => Type::ANYELEMENT,
                oid::ANYCOMPATIBLEARRAY => Type::ANYCOMPATIBLE,
                _ => last.element().unwrap_or(*last),
            },
            args => args[self.parameters.get(position).copied().unwrap_or(position)],
        }
    }

    fn lined_up<'a>(&'a self, args: &'a [Type]) -> impl Iterator<Item = (Type, Type)> + Clone + 'a {
        args.iter().enumerate().map(|(position, &arg)| match self.declared(position) {
            declared if (declared, arg) == (Type::ANYARRAY, Type::ANYARRAY) && self.ignores_element_type() => {
                (Type::ANY, arg)
            }
            declared => (declared, arg),
        })
    }

    /// Whether it can take a catalog's `anyarray` column, whose type of element is known only from each value.
    fn ignores_element_type(&self) -> bool {
        const NAMES: &[&str] = &[
            "array_dims",
            "array_length",
            "array_lower",
            "array_ndims",
            "array_to_string",
            "array_upper",
            "cardinality",
        ];
        self.function.is_builtin() && NAMES.contains(&self.function.name)
    }

    fn is_exact(&self, args: &[Type]) -> bool {
        self.lined_up(args).all(|(wanted, arg)| wanted.oid == arg.oid)
    }

    fn accepts(&self, args: &[Type], casts: &UserCasts) -> bool {
        let has_own =
            |from: Type, to: Type| casts.find(from, to).is_some_and(|it| it.context == catalog::CastContext::Implicit);
        let converts = |(wanted, arg): (Type, Type)| {
            wanted == Type::ANY
                || wanted.def().is_polymorphic()
                || can_coerce(arg, wanted, CastContext::Implicit)
                || has_own(arg, wanted)
        };
        self.lined_up(args).all(converts) && Polymorphism::infer(self.lined_up(args)).is_some()
    }

    /// Of two that take the same types, a builtin is preferred, and then one that is not variadic.
    fn hides(&self, other: &Candidate, count: usize) -> bool {
        let rank = |candidate: &Candidate| (!candidate.function.is_builtin(), candidate.expands);
        rank(self) < rank(other) && (0..count).all(|position| self.declared(position) == other.declared(position))
    }

    /// The types that it takes and returns in this call.
    pub fn signature(&self, args: &[Type]) -> Result<(Vec<Type>, Type)> {
        let Some(polymorphism) = Polymorphism::infer(self.lined_up(args)) else {
            bail!(DATATYPE_MISMATCH, "arguments of function {} are not all alike", self.function.name)
        };
        let taken = self
            .lined_up(args)
            .map(|(wanted, arg)| if wanted == Type::ANY { Ok(arg) } else { polymorphism.resolve(wanted) });
        let result = match self.function.outputs {
            [] => polymorphism.resolve(self.function.result)?,
            // A procedure returns a record even if it has one output.
            [only] if self.function.result != Type::RECORD || only.ty == Type::RECORD => {
                polymorphism.resolve(self.function.result)?
            }
            outputs => {
                let fields = outputs.iter().map(|output| Ok((output.name, polymorphism.resolve(output.ty)?)));
                types::record_of(fields.collect::<Result<Vec<_>>>()?)?
            }
        };
        Ok((taken.collect::<Result<_>>()?, result))
    }
}

/// The position of a parameter. That of a builtin also goes by PostgreSQL's name for it.
fn position_of(function: &Function, name: &str) -> Option<usize> {
    let listed = || {
        let listed = listing::routine_of(function, function.args.len())?;
        listed.routine.inputs().position(|input| input.name == name)
    };
    function.is_builtin().then(listed).flatten().or_else(|| function.arg_names.iter().position(|&own| own == name))
}

pub(crate) fn choose_operator(overloads: &[&'static Function], args: &[Type], casts: &UserCasts) -> Choice {
    let exact = |args: &[Type]| overloads.iter().copied().find(|function| function.args == args);
    let found = match *args {
        [Type { oid: oid::UNKNOWN, .. }, known] | [known, Type { oid: oid::UNKNOWN, .. }] => {
            exact(&[known.base().without_typmod(); 2])
        }
        _ => exact(args),
    };
    let fitting = overloads.iter().copied().filter(|function| function.args.len() == args.len()).map(Candidate::plain);
    found.map_or_else(|| best_match(fitting.collect(), args, casts), |function| Choice::One(Candidate::plain(function)))
}

pub(crate) fn candidates(overloads: &[&'static Function], count: usize, notation: CallNotation) -> Vec<Candidate> {
    let all: Vec<_> = overloads.iter().filter_map(|function| Candidate::new(function, count, notation)).collect();
    all.iter().filter(|candidate| !all.iter().any(|other| other.hides(candidate, count))).cloned().collect()
}

pub(crate) fn exact_match(candidates: &[Candidate], args: &[Type]) -> Choice {
    let mut exact = candidates.iter().filter(|candidate| candidate.is_exact(args));
    match (exact.next(), exact.next()) {
        (Some(only), None) => Choice::One(only.clone()),
        (Some(_), Some(_)) => Choice::Ambiguous,
        (None, _) => Choice::None,
    }
}

/// Steps 1 to 5, for a call that no candidate matches exactly.
pub(crate) fn best_match(mut candidates: Vec<Candidate>, args: &[Type], casts: &UserCasts) -> Choice {
    candidates.retain(|candidate| candidate.accepts(args, casts));
    if candidates.is_empty() {
        return Choice::None;
    }
    let known =
        || args.iter().map(|arg| arg.base().without_typmod()).enumerate().filter(|&(_, arg)| arg != Type::UNKNOWN);
    keep_best(&mut candidates, |candidate| known().filter(|&(i, arg)| candidate.declared(i) == arg).count());
    keep_best(&mut candidates, |candidate| {
        let suits = |&(i, arg): &(usize, Type)| {
            let (wanted, given) = (candidate.declared(i).def(), arg.def());
            wanted == given || (wanted.preferred && wanted.category == given.category)
        };
        known().filter(suits).count()
    });
    if candidates.len() > 1 {
        guess_categories(&mut candidates, args);
    }
    if let Some((_, first)) = known().next()
        && candidates.len() > 1
        && known().all(|(_, arg)| arg == first)
    {
        candidates.retain(|candidate| candidate.accepts(&vec![first; args.len()], casts));
    }
    if candidates.len() == 1 { Choice::One(candidates.remove(0)) } else { Choice::Ambiguous }
}

fn keep_best(candidates: &mut Vec<Candidate>, score: impl Fn(&Candidate) -> usize) {
    let best = candidates.iter().map(&score).max();
    candidates.retain(|candidate| Some(score(candidate)) == best);
}

/// An unknown argument is a string if any candidate takes one there, or else of the one category that all take.
fn guess_categories(candidates: &mut Vec<Candidate>, args: &[Type]) {
    let mut suited = candidates.clone();
    for position in (0..args.len()).filter(|&position| args[position] == Type::UNKNOWN) {
        let wanted = |candidate: &Candidate| candidate.declared(position).def();
        let mut categories = candidates.iter().map(|candidate| wanted(candidate).category);
        let first = wanted(&candidates[0]).category;
        let category = match categories.clone().any(|category| category == TypeCategory::String) {
            true => TypeCategory::String,
            false if categories.all(|category| category == first) => first,
            false => return,
        };
        let has_preferred = candidates.iter().map(wanted).any(|def| def.category == category && def.preferred);
        suited.retain(|each| wanted(each).category == category && (wanted(each).preferred || !has_preferred));
    }
    if !suited.is_empty() {
        *candidates = suited;
    }
}
