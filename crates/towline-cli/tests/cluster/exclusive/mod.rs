//! Tests that need the clusters to themselves. `scripts/test` runs them one at a time, after the others.

mod disrupted_output;
mod scale;
mod several_clusters;
