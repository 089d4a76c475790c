//! The patterns of templates for numbers.

use std::sync::Arc;

use base::{Result, bail};

use super::{Case, Recent, cached, take_keyword, take_literal};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Item {
    Nine,
    Zero,
    Point,
    Comma,
    Currency,
    Minus,
    Plus,
    Sign,
    Roman(Case),
    Ordinal(Case),
    Literal(char),
}

/// Where the sign goes, if it stays next to the digits.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Signing {
    #[default]
    MinusOnly,
    Before,
    After,
    Brackets,
}

#[derive(Default)]
pub(super) struct Template {
    pub items: Vec<Item>,
    pub whole_digits: usize,
    pub decimals: usize,
    /// The digits after V, by which the value is shifted.
    pub shift: Option<usize>,
    pub has_point: bool,
    /// From this digit on, leading zeros are shown.
    pub first_zero: Option<usize>,
    /// Up to this many digits, trailing zeros are shown.
    pub last_zero: usize,
    pub signing: Signing,
    pub has_minus: bool,
    pub has_plus: bool,
    pub fill: bool,
    pub roman: bool,
    pub scientific: bool,
}

#[rustfmt::skip]
const KEYWORDS: [&str; 20] =
    ["9", "0", ",", ".", "B", "C", "D", "EEEE", "FM", "G", "L", "MI", "PL", "PR", "RN", "SG", "SP", "S", "TH", "V"];

impl Template {
    pub fn of(text: &str) -> Result<Arc<Template>> {
        thread_local!(static RECENT: Recent<Template> = Recent::default());
        cached(&RECENT, text, || Template::parse(text))
    }

    fn parse(mut text: &str) -> Result<Template> {
        let mut template = Template::default();
        let mut digits_before_sign = None;
        while !text.is_empty() {
            match KEYWORDS.iter().find_map(|&keyword| Some((keyword, take_keyword(&mut text, keyword)?))) {
                Some((keyword, case)) => {
                    template.add(keyword, case)?;
                    if keyword == "S" {
                        digits_before_sign = Some(template.whole_digits);
                    }
                }
                None => take_literal(&mut text, |c, _| template.items.push(Item::Literal(c))),
            }
        }
        if digits_before_sign == Some(template.whole_digits) {
            template.signing = Signing::After;
        }
        if template.roman && (template.has_point || template.first_zero.is_some() || template.is_signed_or_shifted()) {
            bail!(SYNTAX_ERROR, "\"RN\" is incompatible with other formats");
        }
        Ok(template)
    }

    fn is_signed_or_shifted(&self) -> bool {
        self.signing != Signing::MinusOnly || self.has_minus || self.has_plus || self.shift.is_some()
    }

    pub fn has_anchored_sign(&self) -> bool {
        matches!(self.signing, Signing::Before | Signing::After)
    }

    fn check(&self, keyword: &str) -> Result<()> {
        let (brackets, loose_sign) = (self.signing == Signing::Brackets, self.has_minus || self.has_plus);
        match keyword {
            _ if self.scientific => bail!(SYNTAX_ERROR, "\"EEEE\" must be the last pattern used"),
            "9" | "0" if brackets => bail!(SYNTAX_ERROR, "\"{keyword}\" must be ahead of \"PR\""),
            "." | "D" if self.has_point => bail!(SYNTAX_ERROR, "multiple decimal points"),
            "." | "D" | "V" if self.has_point || keyword != "V" && self.shift.is_some() => {
                bail!(SYNTAX_ERROR, "cannot use \"V\" and decimal point together")
            }
            "S" | "MI" | "PL" | "SG" | "PR" if self.has_anchored_sign() => {
                bail!(SYNTAX_ERROR, "cannot use \"S\" and \"{keyword}\" together")
            }
            "S" | "PR" if loose_sign || keyword == "S" && brackets => {
                bail!(SYNTAX_ERROR, "cannot use \"{keyword}\" and another sign together")
            }
            "RN" if self.roman => bail!(SYNTAX_ERROR, "cannot use \"RN\" twice"),
            "EEEE" if self.fill || self.roman || self.is_signed_or_shifted() => {
                bail!(SYNTAX_ERROR, "\"EEEE\" is incompatible with other formats")
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, keyword: &str, case: Case) -> Result<()> {
        self.check(keyword)?;
        match (keyword, &mut self.shift) {
            ("9", Some(shift)) => *shift += 1,
            ("9" | "0", _) if self.has_point => self.decimals += 1,
            ("9" | "0", _) => self.whole_digits += 1,
            ("." | "D", _) => self.has_point = true,
            ("V", _) => self.shift = Some(0),
            ("FM", _) => self.fill = true,
            ("S", _) => self.signing = if self.has_point { Signing::After } else { Signing::Before },
            ("PR", _) => self.signing = Signing::Brackets,
            ("RN", _) => self.roman = true,
            ("EEEE", _) => self.scientific = true,
            _ => {}
        }
        self.has_minus |= matches!(keyword, "MI" | "SG");
        self.has_plus |= matches!(keyword, "PL" | "SG");
        if keyword == "0" {
            self.first_zero = self.first_zero.or((!self.has_point).then(|| self.whole_digits - 1));
            self.last_zero = self.whole_digits + self.decimals;
        }
        self.items.push(match keyword {
            "9" => Item::Nine,
            "0" => Item::Zero,
            "." | "D" => Item::Point,
            "," | "G" => Item::Comma,
            "L" => Item::Currency,
            "MI" => Item::Minus,
            "PL" => Item::Plus,
            "SG" => Item::Sign,
            "RN" => Item::Roman(case),
            "TH" => Item::Ordinal(case),
            _ => return Ok(()),
        });
        Ok(())
    }
}
