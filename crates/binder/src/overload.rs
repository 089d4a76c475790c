//! Chooses among the overloads of a function or an operator, by the steps that PostgreSQL's manual gives under
//! "Type Conversion".

use base::{Result, bail};
use functions::{CastContext, Function};
use types::{Category, Type, oid};

use crate::coerce::{array_of, can_coerce, common_type};

pub(crate) enum Choice {
    One(&'static Function),
    None,
    Ambiguous,
}

fn takes(function: &Function, count: usize) -> bool {
    count == function.args.len() || (function.variadic && count > function.args.len())
}

/// The declared type of an argument. The last one of a variadic function repeats.
fn declared(function: &Function, position: usize) -> Type {
    function.args[position.min(function.args.len() - 1)]
}

pub(crate) fn exact(overloads: &[&'static Function], args: &[Type]) -> Option<&'static Function> {
    overloads.iter().copied().find(|function| function.args == args)
}

pub(crate) fn choose_operator(overloads: &[&'static Function], args: &[Type]) -> Choice {
    let assumed = match *args {
        [Type { oid: oid::UNKNOWN, .. }, known] | [known, Type { oid: oid::UNKNOWN, .. }] => &[known, known],
        _ => args,
    };
    exact(overloads, assumed).map_or_else(|| best_match(overloads, args), Choice::One)
}

pub(crate) fn best_match(overloads: &[&'static Function], args: &[Type]) -> Choice {
    let mut candidates: Vec<_> = overloads.iter().copied().filter(|function| accepts(function, args)).collect();
    if candidates.is_empty() {
        return Choice::None;
    }
    let known = || args.iter().copied().enumerate().filter(|&(_, arg)| arg != Type::UNKNOWN);
    keep_best(&mut candidates, |function| known().filter(|&(i, arg)| declared(function, i) == arg).count());
    keep_best(&mut candidates, |function| {
        let suits = |&(i, arg): &(usize, Type)| {
            let (wanted, given) = (declared(function, i).def(), arg.def());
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
        candidates.retain(|function| accepts(function, &vec![first; args.len()]));
    }
    if let [function] = candidates[..] { Choice::One(function) } else { Choice::Ambiguous }
}

fn keep_best(candidates: &mut Vec<&'static Function>, score: impl Fn(&Function) -> usize) {
    let best = candidates.iter().map(|function| score(function)).max();
    candidates.retain(|function| Some(score(function)) == best);
}

/// An unknown argument is a string if any candidate takes one there, or else of the one category that all take.
fn guess_categories(candidates: &mut Vec<&'static Function>, args: &[Type]) {
    let mut suited = candidates.clone();
    for position in (0..args.len()).filter(|&position| args[position] == Type::UNKNOWN) {
        let wanted = |function: &Function| declared(function, position).def();
        let mut categories = candidates.iter().map(|function| wanted(function).category);
        let first = wanted(candidates[0]).category;
        let category = match categories.clone().any(|category| category == Category::String) {
            true => Category::String,
            false if categories.all(|category| category == first) => first,
            false => return,
        };
        let has_preferred = candidates.iter().map(|f| wanted(f)).any(|def| def.category == category && def.preferred);
        suited
            .retain(|function| wanted(function).category == category && (wanted(function).preferred || !has_preferred));
    }
    if !suited.is_empty() {
        *candidates = suited;
    }
}

fn accepts(function: &Function, args: &[Type]) -> bool {
    let converts = |(position, &arg): (usize, &Type)| {
        let wanted = declared(function, position);
        wanted == Type::ANY || wanted.def().is_polymorphic() || can_coerce(arg, wanted, CastContext::Implicit)
    };
    takes(function, args.len())
        && args.iter().enumerate().all(converts)
        && Polymorphism::infer(function, args).is_some()
}

/// What the two families of polymorphic types stand for in one call.
struct Polymorphism {
    /// None if only unknown arguments could have told.
    element: Option<Type>,
    compatible: Type,
}

impl Polymorphism {
    /// None if the arguments disagree.
    fn infer(function: &Function, args: &[Type]) -> Option<Polymorphism> {
        let (mut element, mut compatible) = (None, Vec::new());
        for (position, &arg) in args.iter().enumerate().filter(|&(_, &arg)| arg != Type::UNKNOWN) {
            let implied = match declared(function, position).oid {
                oid::ANYELEMENT => arg,
                oid::ANYNONARRAY => Some(arg).filter(|arg| arg.element().is_none())?,
                oid::ANYARRAY => arg.element()?,
                wanted => {
                    match wanted {
                        oid::ANYCOMPATIBLE => compatible.push(arg),
                        oid::ANYCOMPATIBLEARRAY => compatible.push(arg.element()?),
                        _ => {}
                    }
                    continue;
                }
            };
            if *element.get_or_insert(implied) != implied {
                return None;
            }
        }
        let common = common_type(compatible.iter().copied()).ok()?;
        let all_convert = compatible.iter().all(|ty| can_coerce(*ty, common, CastContext::Implicit));
        all_convert.then_some(Polymorphism { element, compatible: common })
    }

    fn resolve(&self, declared: Type) -> Result<Type> {
        match (declared.oid, self.element) {
            (oid::ANYELEMENT | oid::ANYNONARRAY, Some(element)) => Ok(element),
            (oid::ANYARRAY, Some(element)) => array_of(element),
            (oid::ANYELEMENT | oid::ANYNONARRAY | oid::ANYARRAY, None) => {
                bail!(DATATYPE_MISMATCH, "could not determine polymorphic type because input has type unknown")
            }
            (oid::ANYCOMPATIBLE, _) => Ok(self.compatible),
            (oid::ANYCOMPATIBLEARRAY, _) => array_of(self.compatible),
            _ => Ok(declared),
        }
    }
}

/// The types that a chosen function takes and returns in this call.
pub(crate) fn signature(function: &Function, args: &[Type]) -> Result<(Vec<Type>, Type)> {
    let Some(polymorphism) = Polymorphism::infer(function, args) else {
        bail!(DATATYPE_MISMATCH, "arguments of function {} are not all alike", function.name)
    };
    let taken = args.iter().enumerate().map(|(position, &arg)| match declared(function, position) {
        wanted if wanted == Type::ANY => Ok(arg),
        wanted => polymorphism.resolve(wanted),
    });
    let result = match function.outputs {
        [] | [_] => polymorphism.resolve(function.result)?,
        outputs => {
            let fields = outputs.iter().map(|output| Ok((output.name, polymorphism.resolve(output.ty)?)));
            types::record_of(fields.collect::<Result<Vec<_>>>()?)?
        }
    };
    Ok((taken.collect::<Result<_>>()?, result))
}
