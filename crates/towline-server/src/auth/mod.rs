//! Who is asking, and what they may do.

mod authenticator;
mod permissions;

pub use authenticator::Authenticator;
pub use permissions::Permissions;
