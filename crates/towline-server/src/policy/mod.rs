//! What a submission may ask of a cluster. It is judged on the final objects, so no way of writing it matters.

mod objects;
mod pod;
mod resources;
mod review;
#[cfg(test)]
mod tests;

pub use objects::violations;
