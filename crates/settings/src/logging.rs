//! Which messages the `log_` settings ask for.

use base::Severity;

use crate::{Id, Settings};

impl Settings {
    /// Whether a message is as severe as a setting such as `log_min_messages` asks. Here LOG ranks above ERROR.
    pub fn is_logged_under(&self, least: Id, severity: Severity) -> bool {
        const ORDER: [&str; 7] = ["info", "notice", "warning", "error", "log", "fatal", "panic"];
        let rank = |name: &str| ORDER.iter().position(|known| known.eq_ignore_ascii_case(name));
        match (severity, self.choice(least)) {
            // RAISE DEBUG is the most severe of the five debug levels.
            (Severity::Debug, least) => least.starts_with("debug"),
            (_, least) => rank(severity.as_str()) >= rank(least),
        }
    }

    pub fn logs(&self, severity: Severity) -> bool {
        self.is_logged_under(Id::LogMinMessages, severity)
    }

    /// Whether `log_connections` asks for this step of a login.
    pub fn logs_login(&self, step: &str) -> bool {
        let is_wanted = |item: &str| match types::scalar::parse_bool(item) {
            Some(is_on) => is_on,
            None => item.eq_ignore_ascii_case("all") || item.eq_ignore_ascii_case(step),
        };
        self.items(Id::LogConnections).any(is_wanted) && self.logs(Severity::Log)
    }
}
