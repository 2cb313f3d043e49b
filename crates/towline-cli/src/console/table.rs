//! Tables in the manner of kubectl's.

use comfy_table::{Table, presets};
use jiff::Timestamp;
use std::time::Duration;
use towline_core::syntax::duration;

/// Lays rows out in columns. An empty cell shows as a dash, so that `awk` counts the same on each row.
pub fn render(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|cell| if cell.is_empty() { "-".to_owned() } else { super::printable(cell) }));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

pub fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

pub fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn elapsed_since(time: Timestamp) -> Duration {
    Duration::from_secs(Timestamp::now().duration_since(time).as_secs().max(0).unsigned_abs())
}

pub fn age(time: Option<Timestamp>) -> String {
    optional(time.map(|time| duration::brief(elapsed_since(time))))
}
