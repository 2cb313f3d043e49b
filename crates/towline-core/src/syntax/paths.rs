//! `PATH[:DEST]`, as `--send` and `--fetch` take it.

use crate::InputError;
use serde::{Deserialize, Serialize};

/// A path in the job, with no `.`, `..` or doubled slashes. A relative one starts at the working folder.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobPath {
    /// The path; empty for the working folder itself.
    pub text: String,
    /// Whether it is known to be a folder.
    pub is_folder: bool,
}

impl JobPath {
    /// Reads a path. A last slash marks a folder.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let parts: Vec<_> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
        let root = if text.starts_with('/') { "/" } else { "" };
        let is_reserved = !root.is_empty()
            && parts.first().is_none_or(|top| top.starts_with(".towline") || ["proc", "sys"].contains(top));
        if text.is_empty()
            || is_reserved
            || parts.contains(&"..")
            || text.contains(|c: char| c.is_control() || c == ':')
        {
            return Err(InputError::expected(text, "a path that the job can have, such as out or /data/out"));
        }
        Ok(Self { text: format!("{root}{}", parts.join("/")), is_folder: parts.is_empty() || text.ends_with('/') })
    }

    /// Whether it starts at the working folder.
    pub fn is_relative(&self) -> bool {
        !self.text.starts_with('/')
    }

    /// Its last part.
    pub fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// Whether its name has an ending, as files have.
    pub fn looks_like_a_file(&self) -> bool {
        !self.is_folder && self.name().trim_start_matches('.').contains('.')
    }

    /// The whole path in a job that works in `folder`.
    pub fn within(&self, folder: &str) -> String {
        match (self.is_relative(), self.text.as_str()) {
            (false, text) => text.to_owned(),
            (true, "") => folder.to_owned(),
            (true, text) => format!("{}/{text}", folder.trim_end_matches('/')),
        }
    }
}

/// The rest of `path` if it is `folder` or lies in it: empty, or starting with a slash.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Splits at the last colon, so that a local name may hold one if DEST is given.
pub fn split(text: &str) -> Result<(&str, Option<&str>), InputError> {
    match text.rsplit_once(':').map_or((text, None), |(path, place)| (path, Some(place))) {
        ("", _) | (_, Some("")) => Err(InputError::expected(text, "PATH or PATH:DEST")),
        route => Ok(route),
    }
}

/// One `--fetch`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fetch {
    /// What to bring back.
    pub path: JobPath,
    /// Where it goes on the caller's machine.
    pub destination: String,
}

impl Fetch {
    /// Reads `PATH[:DEST]`. DEST is PATH if that is relative, and else its last part.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let (path, destination) = text.split_once(':').map_or(split(text), |(path, place)| Ok((path, Some(place))))?;
        let path = JobPath::parse(path)?;
        let destination = match destination {
            Some("") => return Err(InputError::expected(text, "PATH or PATH:DEST")),
            Some(given) => given,
            None if path.text.is_empty() => ".",
            None if path.is_relative() => &path.text,
            None => path.name(),
        };
        Ok(Self { destination: destination.to_owned(), path })
    }

    /// The same with a destination that stays in whichever folder it is fetched to. Only this is
    /// noted on a job, and trusted from one.
    pub fn confined(&self) -> Self {
        let inside = JobPath::parse(&self.destination).ok().filter(JobPath::is_relative);
        let last_part = || self.destination.split('/').rfind(|part| !["", ".", ".."].contains(part)).unwrap_or(".");
        let destination = if inside.is_some() { &self.destination } else { last_part() };
        Self { path: self.path.clone(), destination: destination.to_owned() }
    }
}

impl std::fmt::Display for Fetch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let path = if self.path.text.is_empty() { "." } else { &self.path.text };
        write!(formatter, "{path}{}:{}", if self.path.is_folder { "/" } else { "" }, self.destination)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_noted_destination_never_leaves_its_folder() {
        for (text, confined) in [
            ("out", "out:out"),
            ("/data//out/", "/data/out/:out"),
            ("./a/b:c/d", "a/b:c/d"),
            ("out:/etc/cron.d", "out:cron.d"),
            ("out:../../x", "out:x"),
            ("out:..", "out:."),
        ] {
            assert_eq!(Fetch::parse(text).unwrap().confined().to_string(), confined);
        }
        assert!(["", "/", "../x", "a:", ":a", "/proc/1", "a\nb"].iter().all(|text| Fetch::parse(text).is_err()));
    }
}
