//! CSV that a spreadsheet shows as it is, whoever wrote its fields.

/// A cell that starts with one of these, also after spaces, is taken for a formula.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// A spreadsheet that expects another delimiter ignores the quotes, and starts a new cell after each of these.
const CELL_BREAKS: [char; 4] = [';', '\t', '\r', '\n'];

fn is_negative_number(text: &str) -> bool {
    text.starts_with('-') && text.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Puts an apostrophe, which marks text, wherever a formula could start.
fn as_text(field: &str) -> String {
    if is_negative_number(field) {
        return field.to_owned();
    }
    let mut text = String::from(if field.starts_with(['\t', '\r']) { "'" } else { "" });
    for cell in field.split_inclusive(CELL_BREAKS) {
        if cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(FORMULA_STARTS) {
            text.push('\'');
        }
        text.push_str(cell);
    }
    text
}

pub fn csv_of(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for row in rows {
        // Writing to memory cannot fail.
        writer.write_record(row.iter().map(|field| as_text(field))).ok();
    }
    writer.into_inner().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_delimiter_gives_a_cell_that_starts_a_formula() {
        let pieces = ["=", "+", "-", "@", "1", "a", " ", ",", ";", "\t", "\r", "\n", "\"", "'"];
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let field: String = (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let written = csv_of([vec!["0".to_owned(), field.clone()]]);
            for delimiter in *b",;\t" {
                let mut reader = csv::ReaderBuilder::new();
                let reader = reader.has_headers(false).flexible(true).delimiter(delimiter).from_reader(&written[..]);
                for cell in
                    reader.into_records().flatten().flat_map(|row| Vec::from_iter(row.iter().map(str::to_owned)))
                {
                    let is_formula = cell.trim_start().starts_with(FORMULA_STARTS) && !is_negative_number(&cell);
                    assert!(!is_formula, "seed {seed}: {field:?} gives {cell:?}");
                }
            }
        }
    }
}
