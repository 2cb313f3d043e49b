//! What a submission may ask of a cluster. It is judged on the final objects, so no way of writing it matters.

mod entering;
mod objects;
mod pod;
mod resources;
mod review;
#[cfg(test)]
mod tests;

pub use entering::{NO_ENTERING, entering_violations};
pub use objects::violations;
