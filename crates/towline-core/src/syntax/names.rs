//! Names, labels and variables: what Kubernetes accepts, and how to get there from free text.

use crate::{InputError, quoted};
use sha2::{Digest, Sha256};

const LONGEST_LABEL: usize = 63;
/// No vowels, so that a suffix never spells a word.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

fn is_word(text: &str, longest: usize, letter: fn(char) -> bool, joiners: &str) -> bool {
    text.len() <= longest
        && text.starts_with(letter)
        && text.ends_with(letter)
        && text.chars().all(|c| letter(c) || joiners.contains(c))
}

fn is_lower(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}

fn is_domain(text: &str, longest: usize) -> bool {
    text.len() <= longest && text.split('.').all(|part| is_word(part, longest, is_lower, "-"))
}

fn is_label_text(text: &str) -> bool {
    is_word(text, LONGEST_LABEL, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn checked<'a>(text: &'a str, valid: bool, form: &str) -> Result<&'a str, InputError> {
    if valid { Ok(text) } else { Err(InputError::expected(text, form)) }
}

/// Checks the name of a namespace or a container.
pub fn short_name(text: &str) -> Result<&str, InputError> {
    let form = "a name of at most 63 lower-case letters, digits and inner dashes";
    checked(text, is_word(text, LONGEST_LABEL, is_lower, "-"), form)
}

/// Checks the name of a new job.
pub fn job_name(text: &str) -> Result<&str, InputError> {
    let form = "a name of at most 63 lower-case letters, digits and inner dashes or dots";
    checked(text, is_domain(text, LONGEST_LABEL), form)
}

/// Checks the name of another object, such as a Secret.
pub fn object_name(text: &str) -> Result<&str, InputError> {
    checked(text, is_domain(text, 253), "a name of lower-case letters, digits and inner dashes or dots")
}

/// Checks the key of a label, an annotation or a taint.
pub fn label_key(text: &str) -> Result<&str, InputError> {
    let valid = match text.split_once('/') {
        Some((domain, name)) => is_domain(domain, 253) && is_label_text(name),
        None => is_label_text(text),
    };
    checked(text, valid, "a key such as team or example.com/team (at most 63 letters, digits and inner - _ .)")
}

/// Checks the value of a label or a taint.
pub fn label_value(text: &str) -> Result<&str, InputError> {
    let form = "a label value (at most 63 letters, digits and inner - _ .)";
    checked(text, text.is_empty() || is_label_text(text), form)
}

/// Checks the name of an environment variable, or of a key in a Secret.
pub fn variable(text: &str) -> Result<&str, InputError> {
    let valid = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    checked(text, valid, "a variable name (letters, digits and _ - . with no digit first)")
}

/// Splits `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(&str, &str), InputError> {
    text.split_once('=').ok_or_else(|| InputError::expected(text, "KEY=VALUE"))
}

/// Splits and checks a label.
pub fn label(text: &str) -> Result<(&str, &str), InputError> {
    let (key, value) = pair(text)?;
    Ok((label_key(key)?, label_value(value)?))
}

/// Makes a valid name of at most `longest` characters from any text, or an empty one.
pub fn made_valid(text: &str, longest: usize) -> String {
    let lower = text.to_ascii_lowercase();
    let mut name = lower.split(|c| !is_lower(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    name.truncate(longest);
    name.trim_end_matches('-').to_owned()
}

/// A recognisable name from `prefix`, with a suffix of `length` characters that `seed` determines.
pub fn with_suffix(prefix: &str, seed: &str, length: usize) -> String {
    let stem = Some(made_valid(prefix, LONGEST_LABEL - length - 1)).filter(|stem| !stem.is_empty());
    let letter = |byte: &u8| char::from(SUFFIX_ALPHABET[usize::from(*byte) % SUFFIX_ALPHABET.len()]);
    let suffix: String = Sha256::digest(seed).iter().take(length).map(letter).collect();
    format!("{}-{suffix}", stem.as_deref().unwrap_or("job"))
}

/// An identifier in the shape of a UUID, which `seed` determines.
pub fn derived_id(seed: &str) -> String {
    let mut bytes = Sha256::digest(seed);
    bytes[6] = bytes[6] & 0x0f | 0x80;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let hex = |part: &[u8]| part.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part])).join("-")
}

/// Fills `{user}` in a namespace with the login, made valid.
pub fn namespace(template: &str, login: Option<&str>) -> Result<String, InputError> {
    if !template.contains("{user}") {
        return short_name(template).map(str::to_owned);
    }
    let room = LONGEST_LABEL.saturating_sub(template.replace("{user}", "").len());
    let user = login.map(|login| made_valid(login, room)).filter(|user| !user.is_empty()).ok_or_else(|| {
        InputError::new(format!("{} needs a login name, and there is none", quoted(template)))
            .hint("set USER, or name a namespace with -n")
    })?;
    short_name(&template.replace("{user}", &user)).map(str::to_owned)
}

/// Checks an image, and puts `registry` before it unless it has one.
pub fn image(name: &str, registry: Option<&str>) -> Result<String, InputError> {
    let names_registry = name.split_once('/').is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost");
    let full = match registry.map(|prefix| prefix.trim_end_matches('/')) {
        Some(prefix) if !prefix.is_empty() && !names_registry && !name.starts_with(&format!("{prefix}/")) => {
            format!("{prefix}/{name}")
        }
        _ => name.to_owned(),
    };
    let valid = !name.is_empty()
        && !full.contains("//")
        && is_word(&full, 1024, |c| c.is_ascii_alphanumeric() || "[_-.".contains(c), "/:@]+");
    checked(&full, valid, "an image such as busybox:1.35 or registry.example.com/team/app:v2").map(str::to_owned)
}

/// The image of the helper containers. With no registry a library image gets its full name, which CRI-O may need.
pub fn helper_image(name: &str, registry: Option<&str>) -> Result<String, InputError> {
    let full = image(name, registry)?;
    Ok(if full.starts_with("busybox:") { format!("docker.io/library/{full}") } else { full })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_prefix_gives_a_valid_name() {
        for prefix in ["", "…", "-", &"My_Very long/Name… ".repeat(6), &format!("{}-b", "a".repeat(56))] {
            let name = with_suffix(prefix, "seed", 5);
            assert_eq!(job_name(&name), Ok(name.as_str()));
        }
        assert!(with_suffix("My_Very long/Name…", "a", 5).starts_with("my-very-long-name-"));
        assert_ne!(with_suffix("x", "a", 5), with_suffix("x", "b", 5));
    }

    #[test]
    fn the_registry_is_added_once_and_never_to_an_image_that_has_one() {
        for (name, registry, expected) in [
            ("app:1.2", "r.example/team/", "r.example/team/app:1.2"),
            ("team/app", "r.example", "r.example/team/app"),
            ("team/app", "team", "team/app"),
            ("teamwork/app", "team", "team/teamwork/app"),
            ("other.example/app", "r.example", "other.example/app"),
            ("localhost/app", "r.example", "localhost/app"),
            ("host:5000/app", "r.example", "host:5000/app"),
        ] {
            assert_eq!(image(name, Some(registry)).unwrap(), expected);
        }
        assert!(image("two words", None).is_err());
    }

    #[test]
    fn a_login_is_made_valid_for_a_namespace() {
        assert_eq!(namespace("dev-{user}", Some("Ana.B@corp")).unwrap(), "dev-ana-b-corp");
        assert_eq!(namespace("dev-{user}", Some(&"x".repeat(99))).unwrap().len(), 63);
        assert!(namespace("dev-{user}", None).is_err());
    }
}
