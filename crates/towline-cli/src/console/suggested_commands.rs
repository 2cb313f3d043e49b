//! Completes the commands that messages suggest, so that each can be pasted and finds the same job.

/// A flag that says where jobs are. `kubectl` has only some of them.
#[derive(Clone)]
struct Flag {
    name: &'static str,
    value: Option<String>,
}

const KUBECTL_FLAGS: [&str; 3] = ["-n", "--kubeconfig", "--context"];

/// Where the present command looks for jobs, as far as another command would not find that out by itself.
#[derive(Clone, Default)]
pub struct Location {
    flags: Vec<Flag>,
    /// What Towline's settings say, which kubectl does not read.
    pub namespace: Option<String>,
}

impl Location {
    /// Adds a flag, in place of any earlier one that has the same name and another value.
    pub fn set(&mut self, name: &'static str, value: &str) {
        self.flags.retain(|flag| flag.name != name);
        self.add(name, Some(value));
    }

    pub fn add(&mut self, name: &'static str, value: Option<&str>) {
        self.flags.push(Flag { name, value: value.map(str::to_owned) });
    }

    /// Adds the flags to each command that `text` has between backticks.
    pub fn complete(&self, text: &str) -> String {
        let parts: Vec<_> = text.split('`').collect();
        let completed = parts.iter().enumerate().map(|(position, part)| {
            let is_quoted = position % 2 == 1 && position + 1 < parts.len();
            if is_quoted { self.complete_command(part) } else { (*part).to_owned() }
        });
        completed.collect::<Vec<_>>().join("`")
    }

    fn flags_for(&self, program: &str) -> Vec<Flag> {
        let mut flags = self.flags.clone();
        match program {
            "towline" => {}
            "kubectl" => {
                flags.retain(|flag| KUBECTL_FLAGS.contains(&flag.name));
                if flags.iter().all(|flag| flag.name != "-n") {
                    flags.extend(self.namespace.clone().map(|namespace| Flag { name: "-n", value: Some(namespace) }));
                }
            }
            _ => flags.clear(),
        }
        flags
    }

    fn complete_command(&self, command: &str) -> String {
        let Some((program, _)) = command.split_once(' ') else { return command.to_owned() };
        let (start, rest) = command.split_at(command.find(" -- ").unwrap_or(command.len()));
        let mut completed = start.to_owned();
        for Flag { name, value } in self.flags_for(program) {
            if start.split(' ').any(|word| word == name) {
                continue;
            }
            completed += &format!(" {name}");
            // Only a NUL character cannot be quoted, and no argument has one.
            if let Some(Ok(value)) = value.as_deref().map(shlex::try_quote) {
                completed += &format!(" {value}");
            }
        }
        completed + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_gets_the_flags_that_it_has_once_and_before_the_jobs_command() {
        let mut location = Location { namespace: Some("ml".into()), ..Location::default() };
        location.add("--kubeconfig", Some("my config"));
        location.add("--local", None);
        for (text, completed) in [
            ("`towline exec a -- sh`", "`towline exec a --kubeconfig 'my config' --local -- sh`"),
            ("use `towline rerun a --local`.", "use `towline rerun a --local --kubeconfig 'my config'`."),
            ("see `kubectl describe quota`", "see `kubectl describe quota --kubeconfig 'my config' -n ml`"),
            ("`ls -l` or `towline`, then `towline list", "`ls -l` or `towline`, then `towline list"),
        ] {
            assert_eq!(location.complete(text), completed);
        }
    }
}
