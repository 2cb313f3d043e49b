//! Tables in the manner of kubectl's.

use jiff::Timestamp;
use std::time::Duration;
use towline_core::syntax::duration;
use unicode_width::UnicodeWidthStr;

const GAP: usize = 3;

/// Lays rows out in columns. An empty cell shows as a dash, so that `awk` counts the same on each row.
/// Only the last column may have several lines.
pub fn render(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    // Until the widths are known the cells are kept as one text, since there may be a great many.
    let (mut cells, mut widths) = (String::new(), Vec::new());
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (column, cell) in row.iter().enumerate() {
            let start = cells.len();
            let is_last = column + 1 == row.len();
            cells.extend(cell.chars().map(|c| if c.is_control() && !(c == '\n' && is_last) { ' ' } else { c }));
            cells.extend(cell.is_empty().then_some('-'));
            widths[column] = widths[column].max(cells[start..].width() + GAP);
            cells.push(if is_last { '\r' } else { '\t' });
        }
    }
    let mut table = String::new();
    for row in cells.split_terminator('\r') {
        let (first, last) = row.split_at(row.rfind('\t').map_or(0, |tab| tab + 1));
        let mut indent = 0;
        for (cell, width) in first.split_terminator('\t').zip(&widths) {
            table.push_str(cell);
            table.extend(std::iter::repeat_n(' ', width - cell.width()));
            indent += width;
        }
        for (number, line) in last.split('\n').enumerate() {
            table.extend(std::iter::repeat_n(' ', if number == 0 { 0 } else { indent }));
            table.extend([line.trim_end(), "\n"]);
        }
    }
    table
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
