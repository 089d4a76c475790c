//! Writes a path in its canonical form.

use base::Result;

use super::{Accessor, DEEPEST, Path, PathNode, precedence};
use crate::json::put_string;

impl Path {
    pub fn to_text(&self) -> Result<String> {
        let mut printer = Printer(Vec::from(if self.strict { "strict " } else { "" }));
        printer.node(&self.root, true)?;
        crate::check_size(printer.0.len())?;
        Ok(String::from_utf8_lossy(&printer.0).into_owned())
    }
}

fn precedence_of(node: &PathNode) -> u8 {
    match node {
        PathNode::Binary(operator, _) => operator.precedence(),
        PathNode::Sign { .. } => precedence::SIGN,
        _ => precedence::PRIMARY,
    }
}

struct Printer(Vec<u8>);

impl Printer {
    fn put(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
    }

    fn quoted(&mut self, before: &str, text: &str) -> Result<()> {
        self.put(before);
        put_string(text, &mut self.0)
    }

    fn between(&mut self, before: &str, node: &PathNode, after: &str) -> Result<()> {
        self.put(before);
        self.node(node, false).map(|()| self.put(after))
    }

    fn operand(&mut self, operand: &PathNode, parent: &PathNode) -> Result<()> {
        self.node(operand, precedence_of(operand) <= precedence_of(parent))
    }

    fn node(&mut self, node: &PathNode, encloses_operator: bool) -> Result<()> {
        base::stack::check()?;
        match node {
            PathNode::Binary(..) | PathNode::Sign { .. } | PathNode::LikeRegex(..) if encloses_operator => {
                self.between("(", node, ")")?;
            }
            PathNode::Null => self.put("null"),
            PathNode::Boolean(value) => self.put(&value.to_string()),
            PathNode::Number(number) => self.put(&number.to_string()),
            PathNode::String(text) => self.quoted("", text)?,
            PathNode::Variable(name) => self.quoted("$", name)?,
            PathNode::Root => self.put("$"),
            PathNode::Current => self.put("@"),
            PathNode::Last => self.put("last"),
            PathNode::Chain(start, steps) => {
                match **start {
                    PathNode::Number(_) | PathNode::Not(_) | PathNode::IsUnknown(_) | PathNode::Exists(_) => {
                        self.between("(", start, ")")?;
                    }
                    _ => self.node(start, true)?,
                }
                steps.iter().try_for_each(|step| self.step(step))?;
            }
            PathNode::Binary(operator, sides) => {
                self.operand(&sides[0], node)?;
                self.put(&format!(" {} ", operator.name()));
                self.operand(&sides[1], node)?;
            }
            PathNode::Sign { negative, operand } => {
                self.put(if *negative { "-" } else { "+" });
                self.operand(operand, node)?;
            }
            PathNode::Not(operand) => self.between("!(", operand, ")")?,
            PathNode::IsUnknown(operand) => self.between("(", operand, ") is unknown")?,
            PathNode::Exists(operand) => self.between("exists (", operand, ")")?,
            PathNode::LikeRegex(operand, pattern) => {
                self.operand(operand, node)?;
                self.quoted(" like_regex ", &pattern.text)?;
                if !pattern.flags.is_empty() {
                    self.quoted(" flag ", &pattern.flags)?;
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, step: &Accessor) -> Result<()> {
        let level = |level: u32| if level == DEEPEST { "last".to_owned() } else { level.to_string() };
        match step {
            Accessor::Key(key) => self.quoted(".", key)?,
            Accessor::AnyKey => self.put(".*"),
            Accessor::AnyElement => self.put("[*]"),
            Accessor::Elements(ranges) => {
                for (i, (from, to)) in ranges.iter().enumerate() {
                    self.between(if i == 0 { "[" } else { "," }, from, "")?;
                    to.iter().try_for_each(|to| self.between(" to ", to, ""))?;
                }
                self.put("]");
            }
            Accessor::Descendants(0, DEEPEST) => self.put(".**"),
            Accessor::Descendants(first, last) if first == last => self.put(&format!(".**{{{}}}", level(*first))),
            Accessor::Descendants(first, last) => self.put(&format!(".**{{{} to {}}}", level(*first), level(*last))),
            Accessor::Filter(condition) => self.between("?(", condition, ")")?,
            Accessor::Method(method, args) => {
                self.put(&format!(".{}(", method.name()));
                for (i, arg) in args.iter().enumerate() {
                    self.between(if i == 0 { "" } else { "," }, arg, "")?;
                }
                self.put(")");
            }
        }
        Ok(())
    }
}
