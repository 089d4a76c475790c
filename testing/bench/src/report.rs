//! What one experiment found: Markdown, raw figures and a plot.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::plot::{self, Curves, Panel};
use crate::table::Table;

pub struct Report {
    name: String,
    markdown: String,
    /// Tab-separated: the table or plot, the row or x, the column or curve, and the value.
    raw: String,
    panels: Vec<Panel>,
}

impl Report {
    pub fn new(name: &str, origin: &str) -> Report {
        Report {
            name: name.to_owned(),
            markdown: format!("Measured with {origin} on {}. A cell is a median (least–greatest).\n", machine()),
            raw: "measure\trow\tcolumn\tvalue\n".to_owned(),
            panels: Vec::new(),
        }
    }

    /// A paragraph that says how the tables after it were measured.
    pub fn method(&mut self, text: &str) {
        self.markdown += &format!("\n{text}\n");
    }

    pub fn table(&mut self, table: &Table) {
        self.markdown += &format!("\n{table}");
        for (row, column, sample) in table.samples() {
            self.raw += &format!("{} ({})\t{row}\t{column}\t{sample}\n", table.title, table.unit);
        }
    }

    pub fn table_and_bars(&mut self, table: &Table) {
        self.table(table);
        self.panels.push(Panel::Bars(table.clone()));
    }

    pub fn curves(&mut self, curves: Curves) {
        for (name, points) in &curves.lines {
            self.raw
                .extend(points.iter().map(|(x, y)| format!("{} ({})\t{x}\t{name}\t{y}\n", curves.title, curves.unit)));
        }
        self.panels.push(Panel::Curves(curves));
    }

    pub fn save(&self) -> Result<()> {
        println!("\n## {}\n\n{}", self.name, self.markdown);
        let folder = root().join("target/bench");
        let file = folder.join(&self.name);
        fs::create_dir_all(folder)?;
        fs::write(file.with_extension("md"), &self.markdown)?;
        fs::write(file.with_extension("tsv"), &self.raw)?;
        fs::write(file.with_extension("svg"), plot::draw(&self.panels)?)?;
        eprintln!("saved target/bench/{}.{{md,tsv,svg}}", self.name);
        Ok(())
    }

    /// Replaces what stands between this experiment's markers in a page of the manual.
    pub fn publish(&self, page: &str) -> Result<()> {
        let (docs, name) = (root().join("docs"), &self.name);
        let content = format!("{}\n![The plots of the {name} experiment](plots/{name}.svg)\n", self.markdown);
        let text = between_markers(&fs::read_to_string(docs.join(page))?, name, &content)
            .ok_or_else(|| format!("docs/{page} has no markers for {name}"))?;
        fs::create_dir_all(docs.join("plots"))?;
        fs::write(docs.join(format!("plots/{name}.svg")), plot::draw(&self.panels)?)?;
        Ok(fs::write(docs.join(page), text)?)
    }
}

fn between_markers(page: &str, name: &str, content: &str) -> Option<String> {
    let (opening, closing) = (format!("<!-- bench:{name} -->"), "<!-- /bench -->");
    let (before, rest) = page.split_once(&opening)?;
    let (_, after) = rest.split_once(closing)?;
    Some(format!("{before}{opening}\n{content}{closing}{after}"))
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// What follows `name:` in a file such as /proc/meminfo.
pub fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|field| field.0.trim() == name).map(|field| field.1.trim().to_owned())
}

pub fn proc_number(file: &str, name: &str) -> Result<f64> {
    let field = proc_field(file, name).ok_or_else(|| format!("could not read {name} from {file}"))?;
    Ok(field.trim_end_matches(" kB").parse()?)
}

fn machine() -> String {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let processor = proc_field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let is_virtual = proc_field("/proc/cpuinfo", "flags").is_some_and(|flags| flags.contains("hypervisor"));
    let kind = if is_virtual { "a virtual machine" } else { "a machine" };
    let memory = proc_number("/proc/meminfo", "MemTotal").unwrap_or(0.0) / f64::from(1 << 20);
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let kernel = release.trim().split('-').next().unwrap_or_default();
    format!("{kind} with {threads} hardware threads ({processor}), {memory:.0} GB of memory and Linux {kernel}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn publishing_replaces_only_its_own_section() {
        let page =
            |b| format!("<!-- bench:a -->\n1\n<!-- /bench -->\nprose\n<!-- bench:b -->\n{b}<!-- /bench -->\nend");
        assert_eq!(super::between_markers(&page("old\n"), "b", "new\n"), Some(page("new\n")));
        assert_eq!(super::between_markers(&page(""), "c", "new\n"), None);
    }
}
