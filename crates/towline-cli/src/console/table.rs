//! Tables in the manner of kubectl's.

use unicode_width::UnicodeWidthStr;

/// The spaces between two columns.
const GAP: usize = 3;
/// No cell holds these, since control characters are replaced.
const END_OF_CELL: char = '\t';
const END_OF_ROW: char = '\r';

/// Rows laid out in columns. An empty cell shows as a dash, so that `awk` counts the same on each row.
/// Only the last column may have several lines.
#[derive(Default)]
pub struct Table {
    /// Until the widths are known the cells are kept as one text, since there may be a great many.
    cells: String,
    widths: Vec<usize>,
}

impl Table {
    pub fn with_heading(titles: &[&str]) -> Self {
        let mut table = Self::default();
        table.add_row(titles);
        table
    }

    pub fn add_row(&mut self, row: &[impl AsRef<str>]) {
        if self.widths.len() < row.len() {
            self.widths.resize(row.len(), 0);
        }
        for (column, cell) in row.iter().enumerate() {
            let is_last = column + 1 == row.len();
            let width = self.push_cell(cell.as_ref(), is_last);
            self.widths[column] = self.widths[column].max(width + GAP);
            self.cells.push(if is_last { END_OF_ROW } else { END_OF_CELL });
        }
    }

    /// Stores a cell as it is to be shown, and gives its width.
    fn push_cell(&mut self, cell: &str, may_have_lines: bool) -> usize {
        let start = self.cells.len();
        for character in cell.chars() {
            let is_allowed = !character.is_control() || (character == '\n' && may_have_lines);
            self.cells.push(if is_allowed { character } else { ' ' });
        }
        if cell.is_empty() {
            self.cells.push('-');
        }
        self.cells[start..].width()
    }

    /// The most columns of a terminal that a row can take.
    pub fn width(&self) -> usize {
        self.widths.iter().sum::<usize>().saturating_sub(GAP)
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        for row in self.cells.split_terminator(END_OF_ROW) {
            let mut cells = row.split(END_OF_CELL);
            let last_cell = cells.next_back().unwrap_or_default();
            let mut indent = 0;
            for (cell, width) in cells.zip(&self.widths) {
                text.push_str(cell);
                push_spaces(&mut text, width - cell.width());
                indent += width;
            }
            for (number, line) in last_cell.split('\n').enumerate() {
                if number > 0 {
                    push_spaces(&mut text, indent);
                }
                text.push_str(line.trim_end());
                text.push('\n');
            }
        }
        text
    }
}

fn push_spaces(text: &mut String, count: usize) {
    text.extend(std::iter::repeat_n(' ', count));
}

/// The cell for a value that may be missing.
pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
