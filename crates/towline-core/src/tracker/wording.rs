//! Turns the words of the cluster and of container runtimes into plain ones.

use crate::status::{Reason, Verdict};

/// Makes one line of a message from the cluster or the job, with no control characters.
pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").trim_end_matches('.').to_owned()
}

pub(super) fn with_detail(sentence: String, detail: &str) -> String {
    match one_line(detail) {
        detail if detail.is_empty() => sentence,
        detail => format!("{sentence}: {detail}"),
    }
}

/// The verdict on a runtime's error, if the container's command is its cause.
pub(super) fn command_error(container: &str, error: &str) -> Option<Verdict> {
    // The runtime wraps the cause in several layers of its own words, and CRI-O quotes it once more.
    let error = error.replace("\\\"", "\"");
    let (program, problem) = runc_cause(&error).or_else(|| crun_cause(&error))?;
    let program = program.map_or("the command".to_owned(), |name| one_line(&format!("\"{name}\"")));
    let problem = problem.to_lowercase();
    Some(if problem.contains("not found") || problem.contains("no such file") {
        Verdict::failed(Reason::CommandNotFound, format!("{program} was not found in {container}"))
            .hint("check the command's spelling; for pipes, variables and several words in one string, add --shell")
    } else {
        Verdict::failed(Reason::CommandNotExecutable, format!("{program} cannot be executed in {container}"))
            .hint("make the file executable, or name its interpreter first")
    })
}

/// The exit code that a shell would give, if this is a runtime's error for a command that it could not start.
pub fn start_error_code(error: &str) -> Option<i32> {
    let is_missing = command_error("", error)?.reason == Some(Reason::CommandNotFound);
    Some(if is_missing { crate::status::exit::NOT_FOUND } else { crate::status::exit::NOT_EXECUTABLE })
}

/// The program and the problem in `exec: "name": problem`.
fn runc_cause(error: &str) -> Option<(Option<&str>, &str)> {
    let (_, cause) = error.rsplit_once("exec: ")?;
    Some(match cause.split_once("\": ") {
        Some((name, problem)) => (Some(name.strip_prefix('"').unwrap_or(name)), problem),
        None => (None, cause),
    })
}

/// The program and the problem in ``executable file `name` problem``.
fn crun_cause(error: &str) -> Option<(Option<&str>, &str)> {
    let (_, cause) = error.split_once("executable file `")?;
    let (name, problem) = cause.rsplit_once('`')?;
    Some((Some(name), problem))
}
