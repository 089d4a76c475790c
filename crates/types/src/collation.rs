//! Collations.
//!
//! A collated type is a variant of the plain type's definition, with the same OID. Its [`Order`] carries the collation, so
//! sorting, hashing and index keys need nothing else. That goes for an array too: its items are ordered as its static
//! type says, whatever collation they had where the value was made.
//!
//! Index keys hold ICU's sort keys, so they depend on [`versions::COLLATOR`](crate::versions::COLLATOR).

use std::cmp::Ordering;
use std::fmt;
use std::sync::{LazyLock, OnceLock};

use base::{Error, Oid, Result, bail, error};
use icu_casemap::options::{LeadingAdjustment, TitlecaseOptions};
use icu_casemap::{CaseMapper, TitlecaseMapper};
use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_collator::{Collator, CollatorBorrowed};
use icu_locale_core::{LanguageIdentifier, Locale};
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};
use unicode_segmentation::UnicodeSegmentation;

use crate::base_letters::{self, BaseLetters};
use crate::cost::offload_if_heavy;
use crate::intern::{DefinitionId, intern};
use crate::latin_keys::{self, LatinKeys};
use crate::letters::{Case, CharClass};
use crate::locale::Rules;
use crate::{Ctype, DefaultCollation, Order, Type, TypeDef};

/// The languages that change case by rules of their own.
const TAILORED_LANGUAGES: [&str; 6] = ["az", "el", "hy", "lt", "nl", "tr"];

/// Everything that distinguishes one collation from another.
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
    handle: DefinitionId,
    spec: CollationSpec,
    letters: Ctype,
    collator: Option<CollatorBorrowed<'static>>,
    /// Its language, if that is among [`TAILORED_LANGUAGES`].
    tailoring: Option<LanguageIdentifier>,
    /// Learned when the first key is made, if the language allows.
    latin_keys: OnceLock<Option<Box<LatinKeys>>>,
    /// Learned at the first search, likewise.
    base_letters: OnceLock<Option<BaseLetters>>,
}

/// A collation. It is interned, as a type is. Where one is optional, `None` is the database's [default](crate::locale).
#[derive(Clone, Copy)]
pub struct Collation(&'static Definition);

impl PartialEq for Collation {
    #[inline]
    fn eq(&self, other: &Collation) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Collation {}

/// The output differs for any two collations, so it can be part of another definition's identity.
impl fmt::Debug for Collation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.0.spec.name, self.0.handle.0)
    }
}

impl Collation {
    pub fn new(spec: CollationSpec) -> Result<Collation> {
        let (letters, collator, tailoring) = match spec.locale.as_str() {
            _ if spec == *Collation::c().spec() => return Ok(Collation::c()),
            name if spec.is_icu => {
                let locale = parse_locale(&with_root_for_nonsense(name))?;
                let tailoring = TAILORED_LANGUAGES.contains(&locale.id.language.as_str()).then(|| locale.id.clone());
                (Ctype::Full, Some(collator(name, locale)?), tailoring)
            }
            "C" | "POSIX" => (Ctype::Ascii, None, None),
            "C.UTF-8" | "C.UTF8" | "C.utf8" => (Ctype::Simple, None, None),
            "PG_UNICODE_FAST" => (Ctype::Full, None, None),
            locale => return Err(Error::unsupported(format_args!("the locale \"{locale}\" without ICU"))),
        };
        let identity = format!("collation {spec:?}");
        intern(&identity, [], |arena| Definition {
            handle: arena.handle(),
            spec,
            letters,
            collator,
            tailoring,
            latin_keys: OnceLock::new(),
            base_letters: OnceLock::new(),
        })
        .map(Collation)
    }

    /// "C", which is never freed.
    pub fn c() -> Collation {
        static C: LazyLock<Definition> = LazyLock::new(|| {
            let spec = Collation::builtin("C").expect("it is built in");
            let handle = DefinitionId(spec.oid.0.into());
            Definition {
                handle,
                spec,
                letters: Ctype::Ascii,
                collator: None,
                tailoring: None,
                latin_keys: OnceLock::new(),
                base_letters: OnceLock::new(),
            }
        });
        Collation(&C)
    }

    pub(crate) fn for_database(rules: &Rules) -> Result<Collation> {
        let Rules { order, letters, case } = rules;
        let collator = order.as_deref().map(|tag| collator(tag, parse_locale(tag)?)).transpose()?;
        let tailored = case.as_deref().filter(|language| TAILORED_LANGUAGES.contains(language));
        let tailoring = tailored.map(parse_locale).transpose()?.map(|locale| locale.id);
        let (is_icu, locale) = (order.is_some(), order.clone().unwrap_or_default());
        let spec = CollationSpec { oid: Oid(100), name: "default".into(), is_icu, locale, deterministic: true };
        let define = |arena: &mut crate::Arena| Definition {
            handle: arena.handle(),
            spec,
            letters: *letters,
            collator,
            tailoring,
            latin_keys: OnceLock::new(),
            base_letters: OnceLock::new(),
        };
        intern(&format!("default collation {rules:?}"), [], define).map(Collation)
    }

    /// The specification of a built-in collation, which every database has.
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

    pub fn handle(self) -> DefinitionId {
        self.0.handle
    }

    pub fn spec(self) -> &'static CollationSpec {
        &self.0.spec
    }

    pub fn letters(self) -> Ctype {
        self.0.letters
    }

    /// Changes the case of a text by the rules of the collation's language.
    pub fn convert(self, case: Case, text: &str) -> String {
        let language = match &self.0.tailoring {
            Some(language) => language,
            None if case == Case::Title
                && self.letters() == Ctype::Full
                && (self.spec().is_icu || !text.is_ascii()) =>
            {
                &LanguageIdentifier::UNKNOWN
            }
            None => return self.letters().convert(case, text),
        };
        let mapper = CaseMapper::new();
        match case {
            Case::Lower => mapper.lowercase_to_string(text, language).into_owned(),
            Case::Upper => mapper.uppercase_to_string(text, language).into_owned(),
            Case::Folded if matches!(language.language.as_str(), "az" | "tr") => {
                mapper.fold_turkic_string(text).into_owned()
            }
            Case::Folded => self.letters().fold(text),
            Case::Title if self.has_icu_words() => {
                let (mapper, options) = (TitlecaseMapper::new(), TitlecaseOptions::default());
                icu_words(text)
                    .into_iter()
                    .map(|word| mapper.titlecase_segment_to_string(word, language, options))
                    .collect()
            }
            Case::Title => {
                let mut options = TitlecaseOptions::default();
                options.leading_adjustment = Some(LeadingAdjustment::None);
                let titled = |word| mapper.titlecase_segment_with_only_case_data_to_string(word, language, options);
                text.split_inclusive(|c| !self.letters().is(CharClass::Alnum, c)).map(titled).collect()
            }
        }
    }

    /// libc's locales have ICU's order too, but not its letters.
    fn has_icu_words(self) -> bool {
        self.spec().is_icu && self.letters() == Ctype::Full
    }

    pub(crate) fn compare(self, a: &str, b: &str) -> Ordering {
        let order = self.compare_linguistically(a, b);
        if self.spec().deterministic { order.then_with(|| a.cmp(b)) } else { order }
    }

    /// Whether two texts are equal, which under a nondeterministic collation they can be without being identical.
    pub fn equates(self, a: &str, b: &str) -> bool {
        self.compare(a, b).is_eq()
    }

    /// Compares by the language's rules alone, with no tie-break. Different texts may be equal in this order.
    pub(crate) fn compare_linguistically(self, a: &str, b: &str) -> Ordering {
        match &self.0.collator {
            Some(collator) if a != b => collator.compare(a, b),
            _ => Ordering::Equal,
        }
    }

    /// Appends the [sort key](Self::sort_key), escaped and terminated.
    pub(crate) fn put_sort_key(self, text: &str, out: &mut Vec<u8>) {
        let table = self.0.latin_keys.get_or_init(|| {
            let is_simple = latin_keys::LANGUAGES.contains(&&*language_of(&self.spec().locale));
            is_simple.then(|| Box::new(LatinKeys::learn(|text| self.sort_key(text))))
        });
        if !table.as_ref().is_some_and(|table| table.put(text, out)) {
            crate::key::put_bytes(&self.sort_key(text), out);
        }
    }

    /// The table of its base letters, unless its language is too intricate for one.
    pub fn base_letters(self) -> Option<&'static BaseLetters> {
        let learn = || {
            let tag = language_tag(&self.spec().locale);
            let is_simple = base_letters::LANGUAGES.contains(&&*language_of(&tag)) && !tag.contains("-co-");
            is_simple.then(|| BaseLetters::learn(|text| self.sort_key(text)))
        };
        self.0.base_letters.get_or_init(learn).as_ref()
    }

    /// Bytes that sort as the text does, ties aside.
    pub fn sort_key(self, text: &str) -> Vec<u8> {
        let mut key = Vec::with_capacity(text.len() * 2);
        if let Some(collator) = &self.0.collator {
            let Ok(()) = offload_if_heavy(text.len(), || collator.write_sort_key_to(text, &mut key));
        }
        key
    }
}

/// Cuts a text into words and what lies between them, by Unicode's rules (UAX #29): `o'neil`, `e.g` and `a_b` are one word each.
fn icu_words(text: &str) -> Vec<&str> {
    // Those rules leave Thai and the other scripts without blanks to a dictionary, and ICU lets their letters join any word. So
    // a Latin letter of as many bytes stands in for each.
    let has_no_blanks = |c: char| {
        matches!(c, '\u{E00}'..='\u{EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' | '\u{1950}'..='\u{1AAF}')
            && c.general_category_group() == GeneralCategoryGroup::Letter
    };
    let latin = text.replace(has_no_blanks, "ḁ");
    latin.split_word_bound_indices().map(|(start, word)| &text[start..start + word.len()]).collect()
}

/// Whether a tag is just a language, and perhaps a script and a region, in their canonical spelling.
fn is_plain_tag(tag: &str) -> bool {
    tag.parse::<Locale>().is_ok_and(|locale| locale.id.variants.is_empty() && locale.id.to_string() == tag)
}

/// Turns ICU's older form, such as `de_DE@collation=phonebook`, into a language tag.
fn language_tag(locale: &str) -> String {
    #[rustfmt::skip]
    const WORDS: [(&str, &str); 20] = [
        ("collation", "co"), ("colstrength", "ks"), ("colnumeric", "kn"), ("colcasefirst", "kf"), ("colcaselevel", "kc"),
        ("colalternate", "ka"), ("primary", "level1"), ("secondary", "level2"), ("tertiary", "level3"),
        ("quaternary", "level4"), ("identical", "identic"), ("yes", "true"), ("no", "false"), ("phonebook", "phonebk"),
        ("traditional", "trad"), ("dictionary", "dict"), ("non-ignorable", "noignore"), ("gb2312han", "gb2312"),
        ("colbackwards", "kb"), ("colnormalization", "kk"),
    ];
    let locale = locale.to_ascii_lowercase().replace('_', "-");
    let (language, keywords) = locale.split_once('@').unwrap_or((&locale, ""));
    let language = language.split('.').next().filter(|language| !matches!(*language, "" | "root")).unwrap_or("und");
    let shorten = |word| WORDS.into_iter().find(|&(long, _)| long == word).map_or(word, |(_, short)| short);
    let keywords: Vec<_> = keywords.split([';', '=']).filter(|word| !word.is_empty()).map(shorten).collect();
    if keywords.is_empty() { language.to_owned() } else { format!("{language}-u-{}", keywords.join("-")) }
}

fn parse_locale(name: &str) -> Result<Locale> {
    language_tag(name).parse().map_err(|_| invalid_locale(name))
}

/// ICU takes what cannot be a language, such as `C`, for the root locale.
fn with_root_for_nonsense(name: &str) -> String {
    match language_of(name).len() {
        0 | 2 | 3 => name.to_owned(),
        _ => format!("und{}", name.find("-u-").or(name.find('@')).map_or("", |options| &name[options..])),
    }
}

/// The standard spelling of an ICU locale: `en-US` for `en_US`.
pub fn canonical_tag(name: &str) -> Result<String> {
    parse_locale(name).map(|locale| locale.to_string())
}

/// Fails if a new collation asks for a type of order that ICU has and ICU4X lacks, which would quietly use the standard one.
pub fn require_collation_type(name: &str) -> Result<()> {
    let (tag, language) = (language_tag(name), language_of(name).to_ascii_lowercase());
    let Some((_, rest)) = tag.split_once("-co-") else { return Ok(()) };
    match (&*language, rest.split('-').next().unwrap_or_default()) {
        (_, kind) if kind.starts_with("search") => Err(kind),
        ("zh", kind @ ("big5han" | "gb2312" | "standard")) | ("ln", kind @ "phonetic") => Err(kind),
        _ => Ok(()),
    }
    .map_err(|kind| Error::unsupported(format_args!("the collation type \"{kind}\"")))
}

/// The language that the name of a locale starts with.
pub(crate) fn language_of(name: &str) -> String {
    name.chars().take_while(char::is_ascii_alphabetic).collect()
}

fn invalid_locale(name: &str) -> Error {
    error!(INVALID_PARAMETER_VALUE, "could not open collator for locale \"{name}\"")
}

fn collator(name: &str, mut locale: Locale) -> Result<CollatorBorrowed<'static>> {
    let mut options = CollatorOptions::default();
    let has_root_order = matches!(locale.id.language.as_str(), "und" | "en" | "fr");
    for (key, value) in locale.extensions.unicode.keywords.iter() {
        match (key.as_str(), value.to_string().as_str()) {
            // Text is always normalized.
            ("co", _) | ("kn" | "kk", "" | "true" | "false") | ("kf", "upper" | "lower" | "false") => {}
            // Canadian French is the root order, with accents compared from the end.
            ("kb", "" | "true") if has_root_order => locale.id = icu_locale_core::langid!("fr-CA"),
            ("kb", "false") if has_root_order => locale.id = LanguageIdentifier::UNKNOWN,
            ("ks", "level1") => options.strength = Some(Strength::Primary),
            ("ks", "level2") => options.strength = Some(Strength::Secondary),
            ("ks", "level3") => options.strength = Some(Strength::Tertiary),
            ("ks", "level4") => options.strength = Some(Strength::Quaternary),
            ("ks", "identic") => options.strength = Some(Strength::Identical),
            ("ka", "shifted") => options.alternate_handling = Some(AlternateHandling::Shifted),
            ("ka", "noignore") => options.alternate_handling = Some(AlternateHandling::NonIgnorable),
            ("kv", "space") => options.max_variable = Some(MaxVariable::Space),
            ("kv", "punct") => options.max_variable = Some(MaxVariable::Punctuation),
            ("kv", "symbol") => options.max_variable = Some(MaxVariable::Symbol),
            ("kv", "currency") => options.max_variable = Some(MaxVariable::Currency),
            ("kc", "" | "true") => options.case_level = Some(CaseLevel::On),
            ("kc", "false") => options.case_level = Some(CaseLevel::Off),
            ("ks" | "ka" | "kv" | "kc" | "kn" | "kf" | "kk", _) => return Err(invalid_locale(name)),
            (key, value) => return Err(Error::unsupported(format_args!("the collation setting \"{key}-{value}\""))),
        }
    }
    Collator::try_new(locale.into(), options).map_err(|_| invalid_locale(name))
}

/// Collation derivation, from the SQL standard: an expression's collation, and how strongly it holds. Explicit beats
/// implicit, which beats the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Derivation {
    #[default]
    Default,
    /// From a column or a domain.
    Implicit(Collation),
    /// Two different implicit collations have met. That is an error only where a collation is needed.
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

    /// The derivation that the value has as a subquery's column, where an explicit collation becomes implicit.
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

    /// The collation that applies: its own, or else the database's. `None` sorts by code point.
    #[inline]
    pub fn effective(self) -> Option<Collation> {
        self.collation().or_else(|| DefaultCollation::current().collation())
    }

    /// The [effective](Self::effective) collation, for something that needs one.
    pub fn require(self, purpose: &str) -> Result<Option<Collation>> {
        if self == Derivation::Conflict {
            return Err(error!(INDETERMINATE_COLLATION, "could not determine which collation to use for {purpose}")
                .hint("Use the COLLATE clause to set the collation explicitly."));
        }
        Ok(self.effective())
    }
}

impl Order {
    #[inline]
    pub fn uncollated(self) -> Order {
        match self {
            Order::Collated { padded: true, .. } => Order::PaddedText,
            Order::Collated { padded: false, .. } => Order::Text,
            Order::CollatedCaseless(_) => Order::Caseless,
            Order::CollatedArray(_) => Order::Array,
            Order::CollatedJsonb(_) => Order::Jsonb,
            plain => plain,
        }
    }

    /// Only ICU's collations order text otherwise than by code point. `jsonb` has no collation but the database's.
    #[inline]
    pub fn collated(self, collation: Option<Collation>) -> Order {
        if let Order::CollatedJsonb(_) = self {
            return self;
        }
        let plain = self.uncollated();
        let Some(collation) = collation.filter(|collation| collation.spec().is_icu) else { return plain };
        match plain {
            Order::Text => Order::Collated { collation, padded: false },
            Order::PaddedText => Order::Collated { collation, padded: true },
            Order::Caseless => Order::CollatedCaseless(collation),
            Order::Array => Order::CollatedArray(collation),
            _ => plain,
        }
    }

    /// The ICU collation that it follows, if any.
    #[inline]
    pub fn collation(self) -> Option<Collation> {
        match self {
            Order::Collated { collation, .. }
            | Order::CollatedCaseless(collation)
            | Order::CollatedArray(collation)
            | Order::CollatedJsonb(collation) => Some(collation),
            _ => None,
        }
    }

    /// The cheapest order that has the same equality, for hashing and for `=`. Under a deterministic collation only
    /// identical texts are equal, so those need no sort keys.
    #[inline]
    pub fn for_equality(self) -> Order {
        if self.collation().is_some_and(|collation| collation.spec().deterministic) { self.uncollated() } else { self }
    }

    /// The order of the items of an array that has this order.
    #[inline]
    pub fn of_items(self, array: &crate::Array) -> Order {
        match array.element.order {
            Order::Jsonb => array.element.order(),
            order => order.collated(self.collation()),
        }
    }
}

impl TypeDef {
    /// Its comparison, hash and key form in the running task's database. Types with the same order may be compared with each
    /// other directly.
    #[inline]
    pub fn order(&self) -> Order {
        match self.order {
            Order::Text | Order::PaddedText | Order::Caseless | Order::Array | Order::Jsonb
                if let Some(default) = DefaultCollation::current().collation() =>
            {
                self.order_under(default)
            }
            order => order,
        }
    }

    fn order_under(&self, default: Collation) -> Order {
        if self.base().oid == crate::oid::JSONB && default.spec().is_icu {
            Order::CollatedJsonb(default)
        } else if self.is_collatable() && self.collation().is_none() {
            self.order.collated(Some(default))
        } else {
            self.order
        }
    }

    fn derivation(&self) -> Derivation {
        match (self.collated, self.element, self.kind) {
            (Some((derivation, _)), ..) => derivation,
            (_, Some(element), _) => element.derivation(),
            (.., crate::TypeKind::Domain(base)) => base.derivation(),
            _ if self.oid == crate::oid::NAME => Derivation::Implicit(Collation::c()),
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

    /// The derivation that overrides the type's own, if this is a collated variant.
    pub fn own_derivation(self) -> Option<Derivation> {
        self.def.element.unwrap_or(self.def).collated.map(|(derivation, _)| derivation)
    }

    /// The same type under another collation. One that has none stays as it is.
    pub fn collated(self, derivation: Derivation) -> Result<Type> {
        if self.derivation() == derivation || !self.def.is_collatable() {
            return Ok(self);
        } else if let Some(element) = self.element() {
            return Ok(element.collated(derivation)?.array().unwrap_or(self));
        }
        let plain = self.def.collated.map_or(self.def, |(_, plain)| plain);
        let mut parts = Vec::from_iter(derivation.collation().map(Collation::handle));
        parts.push(DefinitionId(plain.handle));
        let mut kind = plain.kind;
        if let crate::TypeKind::Domain(base) = &mut kind {
            *base = base.collated(derivation)?;
            parts.push(base.handle());
        }
        let variant = |arena: &mut crate::Arena| TypeDef {
            kind,
            handle: arena.handle().0,
            collated: Some((derivation, plain)),
            order: plain.order.collated(derivation.collation()),
            ..*plain
        };
        let def = match plain.derivation() == derivation
            || (plain.oid, derivation) == (crate::oid::NAME, Derivation::Default)
        {
            true => plain,
            false => intern(&format!("collated {} {derivation:?}", plain.handle), parts, variant)?,
        };
        Ok(def.ty().with_typmod(self.typmod))
    }
}
