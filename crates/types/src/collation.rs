//! Collations.
//!
//! A collated string type is a variant of the plain type's definition, with the same OID. Its [`Order`] carries the
//! collation, so sorting, hashing and index keys need nothing else. Arrays compare their items by code point.
//!
//! Index keys hold ICU's sort keys, so a release of `icu_collator` that changes them changes the stored format.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use base::{Error, Oid, Result, bail, error};
use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::{Collator, CollatorBorrowed};
use icu_locale_core::Locale;

use crate::intern::intern;
use crate::{Letters, Order, Type, TypeDef};

const MAX_COLLATIONS: usize = 1 << 14;

/// All that tells one collation from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CollationSpec {
    /// Zero for the built-in ICU ones.
    pub oid: Oid,
    pub name: String,
    pub is_icu: bool,
    pub locale: String,
    /// Only identical strings are equal.
    pub deterministic: bool,
}

struct Definition {
    spec: CollationSpec,
    letters: Letters,
    collator: Option<CollatorBorrowed<'static>>,
}

static DEFINITIONS: [OnceLock<&'static Definition>; MAX_COLLATIONS] = [const { OnceLock::new() }; MAX_COLLATIONS];

/// A collation other than the default one. The handle is valid until the server stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Collation(u16);

impl Collation {
    pub fn new(spec: CollationSpec) -> Result<Collation> {
        static HANDLES: LazyLock<Mutex<HashMap<CollationSpec, Collation>>> = LazyLock::new(Mutex::default);
        let mut handles = HANDLES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = handles.get(&spec) {
            return Ok(known);
        }
        let Some(slot) = DEFINITIONS.get(handles.len()) else {
            bail!(PROGRAM_LIMIT_EXCEEDED, "cannot use more than {MAX_COLLATIONS} collations");
        };
        let (letters, collator) = match spec.locale.as_str() {
            locale if spec.is_icu => (Letters::Full, Some(collator(locale)?)),
            "C" | "POSIX" => (Letters::Ascii, None),
            "C.UTF-8" | "C.UTF8" | "C.utf8" => (Letters::Simple, None),
            "PG_UNICODE_FAST" => (Letters::Full, None),
            locale => return Err(Error::unsupported(format_args!("the locale \"{locale}\" without ICU"))),
        };
        slot.get_or_init(|| Box::leak(Box::new(Definition { spec: spec.clone(), letters, collator })));
        let handle = Collation(handles.len() as u16);
        handles.insert(spec, handle);
        Ok(handle)
    }

    /// The specification of one that every database has.
    pub fn builtin(name: &str) -> Option<CollationSpec> {
        let (oid, is_icu, locale) = match name {
            "C" => (950, false, "C"),
            "POSIX" => (951, false, "POSIX"),
            "ucs_basic" => (962, false, "C"),
            "C.utf8" => (0, false, "C.UTF-8"),
            "pg_c_utf8" => (811, false, "C.UTF-8"),
            "pg_unicode_fast" => (6411, false, "PG_UNICODE_FAST"),
            "unicode" => (963, true, "und"),
            _ => (0, true, name.strip_suffix("-x-icu").filter(|tag| is_plain_tag(tag))?),
        };
        Some(CollationSpec { oid: Oid(oid), name: name.into(), is_icu, locale: locale.into(), deterministic: true })
    }

    #[inline]
    fn definition(self) -> &'static Definition {
        DEFINITIONS[usize::from(self.0)].get().expect("a handle is made after its definition")
    }

    pub fn spec(self) -> &'static CollationSpec {
        &self.definition().spec
    }

    pub fn letters(self) -> Letters {
        self.definition().letters
    }

    /// Whether i and ı are different letters, each with its own capital.
    pub fn is_turkic(self) -> bool {
        self.spec().is_icu && matches!(self.spec().locale.split(['-', '_', '@']).next(), Some("tr" | "az"))
    }

    pub(crate) fn compare(self, a: &str, b: &str) -> Ordering {
        let Definition { spec, collator, .. } = self.definition();
        let linguistic =
            collator.as_ref().filter(|_| a != b).map_or(Ordering::Equal, |collator| collator.compare(a, b));
        if spec.deterministic { linguistic.then_with(|| a.cmp(b)) } else { linguistic }
    }

    /// Bytes that sort as the text does, ties aside.
    pub(crate) fn sort_key(self, text: &str) -> Vec<u8> {
        let mut key = Vec::with_capacity(text.len() * 2);
        if let Some(collator) = &self.definition().collator {
            let Ok(()) = collator.write_sort_key_to(text, &mut key);
        }
        key
    }
}

/// A language, and perhaps a script and a region, in their usual spelling.
fn is_plain_tag(tag: &str) -> bool {
    tag.parse::<Locale>().is_ok_and(|locale| locale.id.variants.is_empty() && locale.id.to_string() == tag)
}

/// Turns ICU's older form, such as `de_DE@collation=phonebook`, into a language tag.
fn language_tag(locale: &str) -> String {
    #[rustfmt::skip]
    const WORDS: [(&str, &str); 18] = [
        ("collation", "co"), ("colstrength", "ks"), ("colnumeric", "kn"), ("colcasefirst", "kf"), ("colcaselevel", "kc"),
        ("colalternate", "ka"), ("primary", "level1"), ("secondary", "level2"), ("tertiary", "level3"),
        ("quaternary", "level4"), ("identical", "identic"), ("yes", "true"), ("no", "false"), ("phonebook", "phonebk"),
        ("traditional", "trad"), ("dictionary", "dict"), ("non-ignorable", "noignore"), ("gb2312han", "gb2312"),
    ];
    let locale = locale.to_ascii_lowercase().replace('_', "-");
    let (language, keywords) = locale.split_once('@').unwrap_or((&locale, ""));
    let language = language.split('.').next().filter(|language| !matches!(*language, "" | "root")).unwrap_or("und");
    let shorten = |word| WORDS.into_iter().find(|&(long, _)| long == word).map_or(word, |(_, short)| short);
    let keywords: Vec<_> = keywords.split([';', '=']).filter(|word| !word.is_empty()).map(shorten).collect();
    if keywords.is_empty() { language.to_owned() } else { format!("{language}-u-{}", keywords.join("-")) }
}

fn collator(name: &str) -> Result<CollatorBorrowed<'static>> {
    let invalid = || error!(INVALID_PARAMETER_VALUE, "could not open collator for locale \"{name}\"");
    let locale: Locale = language_tag(name).parse().map_err(|_| invalid())?;
    let mut options = CollatorOptions::default();
    for (key, value) in locale.extensions.unicode.keywords.iter() {
        match (key.as_str(), value.to_string().as_str()) {
            ("co" | "kn" | "kf", _) => {}
            ("ks", "level1") => options.strength = Some(Strength::Primary),
            ("ks", "level2") => options.strength = Some(Strength::Secondary),
            ("ks", "level3") => options.strength = Some(Strength::Tertiary),
            ("ks", "level4") => options.strength = Some(Strength::Quaternary),
            ("ks", "identic") => options.strength = Some(Strength::Identical),
            ("ka", "shifted") => options.alternate_handling = Some(AlternateHandling::Shifted),
            ("ka", "noignore") => options.alternate_handling = Some(AlternateHandling::NonIgnorable),
            ("kc", "" | "true") => options.case_level = Some(CaseLevel::On),
            ("kc", "false") => options.case_level = Some(CaseLevel::Off),
            (key, value) => return Err(Error::unsupported(format_args!("the collation setting \"{key}-{value}\""))),
        }
    }
    Collator::try_new(locale.into(), options).map_err(|_| invalid())
}

/// The collation of an expression, and how it came by it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Derivation {
    #[default]
    Default,
    /// From a column or a domain.
    Implicit(Collation),
    /// Two implicit ones have met. That is an error only where a collation is needed.
    Conflict,
    /// From COLLATE. `None` is the default collation.
    Explicit(Option<Collation>),
}

impl Derivation {
    pub fn collation(self) -> Option<Collation> {
        match self {
            Derivation::Implicit(collation) => Some(collation),
            Derivation::Explicit(collation) => collation,
            Derivation::Default | Derivation::Conflict => None,
        }
    }

    /// What is left of it once the value is a column.
    pub fn weakened(self) -> Derivation {
        match self {
            Derivation::Explicit(collation) => collation.map_or(Derivation::Default, Derivation::Implicit),
            weak => weak,
        }
    }

    pub fn merge(self, other: Derivation) -> Result<Derivation> {
        use Derivation::*;
        let name = |collation: Option<Collation>| collation.map_or("default", |collation| &collation.spec().name);
        Ok(match (self, other) {
            (Explicit(a), Explicit(b)) if a != b => {
                bail!(
                    COLLATION_MISMATCH,
                    "collation mismatch between explicit collations \"{}\" and \"{}\"",
                    name(a),
                    name(b)
                )
            }
            (strong @ Explicit(_), _) | (_, strong @ Explicit(_)) | (strong, Default) | (Default, strong) => strong,
            _ if self == other => self,
            _ => Conflict,
        })
    }

    /// The collation, for something that needs one.
    pub fn require(self, purpose: &str) -> Result<Option<Collation>> {
        if self == Derivation::Conflict {
            return Err(error!(INDETERMINATE_COLLATION, "could not determine which collation to use for {purpose}")
                .hint("Use the COLLATE clause to set the collation explicitly."));
        }
        Ok(self.collation())
    }
}

impl Order {
    pub fn uncollated(self) -> Order {
        match self {
            Order::Collated { padded: true, .. } => Order::PaddedText,
            Order::Collated { padded: false, .. } => Order::Text,
            plain => plain,
        }
    }

    /// Only ICU's collations order text otherwise than by code point.
    pub fn collated(self, collation: Option<Collation>) -> Order {
        match (self.uncollated(), collation) {
            (plain @ (Order::Text | Order::PaddedText), Some(collation)) if collation.spec().is_icu => {
                Order::Collated { collation, padded: plain == Order::PaddedText }
            }
            (plain, _) => plain,
        }
    }
}

impl TypeDef {
    fn derivation(&self) -> Derivation {
        match (self.collated, self.element, self.kind) {
            (Some((derivation, _)), ..) => derivation,
            (_, Some(element), _) => element.derivation(),
            (.., crate::Kind::Domain(base)) => base.derivation(),
            _ => Derivation::Default,
        }
    }

    /// `None` for the default one, and for a type that has none.
    pub fn collation(&self) -> Option<Collation> {
        self.derivation().collation()
    }
}

impl Type {
    #[inline]
    pub fn derivation(self) -> Derivation {
        self.def.derivation()
    }

    /// The same type under another collation. One that has none stays as it is.
    pub fn collated(self, derivation: Derivation) -> Result<Type> {
        if self.derivation() == derivation || !self.def.is_collatable() {
            return Ok(self);
        } else if let Some(element) = self.element() {
            return Ok(element.collated(derivation)?.array().unwrap_or(self));
        }
        let plain = self.def.collated.map_or(self.def, |(_, plain)| plain);
        let variant = || TypeDef {
            collated: Some((derivation, plain)),
            order: plain.order.collated(derivation.collation()),
            ..*plain
        };
        let def = match plain.ty().derivation() == derivation {
            true => plain,
            false => intern(&format!("collated {} {derivation:?}", plain.handle), variant)?,
        };
        Ok(def.ty().with_typmod(self.typmod))
    }
}
