//! Writes nested groups of properties as JSON, XML or YAML, in the layouts that PostgreSQL gives them.

use std::fmt::Write;

use super::Property;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Markup {
    Json,
    Xml,
    Yaml,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Object,
    /// Only XML shows the names of its members.
    List,
}

struct Group {
    name: &'static str,
    shape: Shape,
    is_empty: bool,
}

pub struct Document {
    markup: Markup,
    out: String,
    /// Outermost first.
    open: Vec<Group>,
}

impl Document {
    /// Its outermost group is a list.
    pub fn new(markup: Markup) -> Document {
        let out = match markup {
            Markup::Json => "[",
            Markup::Xml => "<explain xmlns=\"http://www.postgresql.org/2009/explain\">",
            Markup::Yaml => "",
        };
        Document { markup, out: out.into(), open: vec![Group { name: "explain", shape: Shape::List, is_empty: true }] }
    }

    pub fn open(&mut self, name: &'static str, shape: Shape) {
        self.begin_member(name);
        if self.markup == Markup::Json {
            self.out.push(if shape == Shape::List { '[' } else { '{' });
        }
        self.open.push(Group { name, shape, is_empty: true });
    }

    pub fn close(&mut self) {
        let Group { name, shape, .. } = self.open.pop().expect("each close has its open");
        let end = match self.markup {
            Markup::Json => (if shape == Shape::List { "]" } else { "}" }).to_owned(),
            Markup::Xml => format!("</{}>", tag(name)),
            Markup::Yaml => return,
        };
        self.begin_line(self.open.len());
        self.out += &end;
    }

    pub fn property(&mut self, name: &'static str, value: Property) {
        let shown = match (self.markup, value) {
            (Markup::Json, Property::List(items)) => {
                format!("[{}]", Vec::from_iter(items.iter().map(|item| quoted(item))).join(", "))
            }
            (_, Property::List(items)) => {
                self.open(name, Shape::List);
                items.into_iter().for_each(|item| self.property("Item", Property::Text(item)));
                return self.close();
            }
            (Markup::Xml, Property::Text(text) | Property::Bare(text)) => format!("{}</{}>", escaped(&text), tag(name)),
            (_, Property::Text(text)) => quoted(&text),
            (_, Property::Bare(text)) => text,
        };
        self.begin_member(name);
        self.out += &shown;
    }

    /// Closes whatever is open.
    pub fn finish(mut self) -> String {
        (0..self.open.len()).for_each(|_| self.close());
        self.out
    }

    fn begin_member(&mut self, name: &str) {
        let depth = self.open.len();
        let group = &mut self.open[depth - 1];
        let (is_first, is_named) = (std::mem::take(&mut group.is_empty), group.shape == Shape::Object);
        match self.markup {
            Markup::Json => {
                self.out += if is_first { "" } else { "," };
                self.begin_line(depth);
            }
            Markup::Xml => self.begin_line(depth),
            // An object in a list starts on the line of its dash.
            Markup::Yaml if is_first && (depth == 1 || self.open[depth - 2].shape == Shape::List) => {}
            Markup::Yaml => self.begin_line(depth - 1),
        }
        _ = match (self.markup, is_named) {
            (Markup::Json, true) => write!(self.out, "\"{name}\": "),
            (Markup::Json, false) => Ok(()),
            (Markup::Xml, _) => write!(self.out, "<{}>", tag(name)),
            (Markup::Yaml, true) => write!(self.out, "{name}: "),
            (Markup::Yaml, false) => write!(self.out, "- "),
        };
    }

    fn begin_line(&mut self, depth: usize) {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n("  ", depth));
    }
}

fn tag(name: &str) -> String {
    name.replace(' ', "-")
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#x0d;")
}

fn quoted(text: &str) -> String {
    let escape = |c| match c {
        '"' | '\\' => format!("\\{c}"),
        ..' ' => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
