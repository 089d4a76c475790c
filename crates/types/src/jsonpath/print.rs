//! Writes a path in its canonical form.

use base::Result;

use super::{DEEPEST, Node, Path, Step, precedence};
use crate::json::put_string;

impl Path {
    pub fn to_text(&self) -> Result<String> {
        let mut printer = Printer(Vec::from(if self.strict { "strict " } else { "" }));
        printer.node(&self.root, true)?;
        crate::check_size(printer.0.len())?;
        Ok(String::from_utf8_lossy(&printer.0).into_owned())
    }
}

fn precedence_of(node: &Node) -> u8 {
    match node {
        Node::Binary(operator, _) => operator.precedence(),
        Node::Sign { .. } => precedence::SIGN,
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

    fn between(&mut self, before: &str, node: &Node, after: &str) -> Result<()> {
        self.put(before);
        self.node(node, false).map(|()| self.put(after))
    }

    fn operand(&mut self, operand: &Node, parent: &Node) -> Result<()> {
        self.node(operand, precedence_of(operand) <= precedence_of(parent))
    }

    fn node(&mut self, node: &Node, encloses_operator: bool) -> Result<()> {
        base::stack::check()?;
        match node {
            Node::Binary(..) | Node::Sign { .. } | Node::LikeRegex(..) if encloses_operator => {
                self.between("(", node, ")")?;
            }
            Node::Null => self.put("null"),
            Node::Boolean(value) => self.put(&value.to_string()),
            Node::Number(number) => self.put(&number.to_string()),
            Node::String(text) => self.quoted("", text)?,
            Node::Variable(name) => self.quoted("$", name)?,
            Node::Root => self.put("$"),
            Node::Current => self.put("@"),
            Node::Last => self.put("last"),
            Node::Chain(start, steps) => {
                match **start {
                    Node::Number(_) | Node::Not(_) | Node::IsUnknown(_) | Node::Exists(_) => {
                        self.between("(", start, ")")?;
                    }
                    _ => self.node(start, true)?,
                }
                steps.iter().try_for_each(|step| self.step(step))?;
            }
            Node::Binary(operator, sides) => {
                self.operand(&sides[0], node)?;
                self.put(&format!(" {} ", operator.name()));
                self.operand(&sides[1], node)?;
            }
            Node::Sign { negative, operand } => {
                self.put(if *negative { "-" } else { "+" });
                self.operand(operand, node)?;
            }
            Node::Not(operand) => self.between("!(", operand, ")")?,
            Node::IsUnknown(operand) => self.between("(", operand, ") is unknown")?,
            Node::Exists(operand) => self.between("exists (", operand, ")")?,
            Node::LikeRegex(operand, pattern) => {
                self.operand(operand, node)?;
                self.quoted(" like_regex ", &pattern.text)?;
                if !pattern.flags.is_empty() {
                    self.quoted(" flag ", &pattern.flags)?;
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let level = |level: u32| if level == DEEPEST { "last".to_owned() } else { level.to_string() };
        match step {
            Step::Key(key) => self.quoted(".", key)?,
            Step::AnyKey => self.put(".*"),
            Step::AnyElement => self.put("[*]"),
            Step::Elements(ranges) => {
                for (i, (from, to)) in ranges.iter().enumerate() {
                    self.between(if i == 0 { "[" } else { "," }, from, "")?;
                    to.iter().try_for_each(|to| self.between(" to ", to, ""))?;
                }
                self.put("]");
            }
            Step::Descendants(0, DEEPEST) => self.put(".**"),
            Step::Descendants(first, last) if first == last => self.put(&format!(".**{{{}}}", level(*first))),
            Step::Descendants(first, last) => self.put(&format!(".**{{{} to {}}}", level(*first), level(*last))),
            Step::Filter(condition) => self.between("?(", condition, ")")?,
            Step::Method(method, args) => {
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
