//! What each command that follows jobs puts on stdout.

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// For `run` and `attach`: the output, and in JSON or YAML also the events and the result.
    Everything,
    /// For `logs`: only the output.
    Output,
    /// For `wait`: in JSON or YAML the final statuses, and otherwise nothing.
    Outcomes,
}
