//! What makes a valid holder of a token.

use towline::internal::{Principal, Role};
use towline_core::InputError;
use towline_core::syntax::names;

pub fn validate_principal(Principal { name, role, namespaces }: &Principal) -> Result<(), InputError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
    if name.len() > 100 || !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_plain) {
        return Err(InputError::expected(name, "a name of at most 100 letters, digits and inner - _ . @"));
    }
    if *role == Role::Admin && !namespaces.is_empty() {
        return Err(InputError::new("an administrator can make any token, and so cannot be held to namespaces"));
    }
    for namespace in namespaces {
        names::short_name(namespace)?;
    }
    Ok(())
}
