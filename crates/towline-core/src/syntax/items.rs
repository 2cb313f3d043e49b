//! The file behind `--each`: a task for each line, or for each row of a table.

use super::indexes::MOST_TASKS;
use crate::limits::check_count;
use crate::{InputError, quoted};
use serde::{Deserialize, Serialize};

/// Linux passes no longer variable to a program.
const LONGEST_FIELD: usize = 128_000;
/// Excel has 16,384.
const MOST_COLUMNS: usize = 20_000;
const MOST_FIELDS: usize = 2_000_000;
/// Each task gets the names of all columns.
const MOST_NAME_BYTES: usize = 64 << 20;
const DELIMITERS: [u8; 3] = *b"\t;,";

/// The variables of each task.
#[derive(Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Items {
    /// The variables' names.
    pub names: Vec<String>,
    /// Each task's values, one for each name.
    pub rows: Vec<Vec<String>>,
}

impl Items {
    /// Reads a table if the file's name says that it is one, and else lines. Blank ones are skipped.
    pub fn parse(text: &str, file: &str) -> Result<Self, InputError> {
        let items = match file.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase()).as_deref() {
            Some("csv") => table(text, None)?,
            Some("tsv") => table(text, Some(b'\t'))?,
            _ => {
                let lines = text.lines().filter(|line| !line.trim().is_empty()).take(MOST_TASKS + 1);
                Self { names: vec!["TOWLINE_ITEM".into()], rows: lines.map(|line| vec![line.into()]).collect() }
            }
        };
        items.within_limits()
    }

    /// Checks rows that a program has made, and turns their names into variables as a table's headers are.
    pub fn checked(self) -> Result<Self, InputError> {
        check_count(self.names.len(), MOST_COLUMNS, "columns")?;
        let names = variable_names(&self.names.into())?;
        if names.iter().any(String::is_empty) {
            return Err(InputError::new("a variable has no name"));
        }
        if let Some(index) = self.rows.iter().position(|row| row.iter().any(|field| field.contains('\0'))) {
            return Err(InputError::new(format!("task {index} has a NUL character, which no variable can hold")));
        }
        let items = Self { names, rows: self.rows };
        items.check_size()?;
        items.within_limits()
    }

    fn within_limits(self) -> Result<Self, InputError> {
        let too_long = self.rows.iter().position(|row| row.iter().any(|field| field.len() > LONGEST_FIELD));
        match (self.rows.len(), too_long) {
            (0, _) => Err(InputError::new("there is no task in it")),
            (count, _) if count > MOST_TASKS => {
                Err(InputError::new(format!("it has more than the limit of {MOST_TASKS} tasks")))
            }
            (_, Some(index)) => {
                Err(InputError::new(format!("task {index} has a value longer than the limit of {LONGEST_FIELD} bytes")))
            }
            _ => Ok(self),
        }
    }

    /// Refuses a table whose header would take too much, repeated for each of its rows.
    pub fn check_size(&self) -> Result<(), InputError> {
        check_size(self.names.len(), self.names.iter().map(String::len).sum(), self.rows.len())
    }

    /// The variables of one task.
    pub fn variables(&self, index: u32) -> impl Iterator<Item = (&String, &String)> {
        self.names.iter().zip(self.rows.get(index as usize).into_iter().flatten())
    }
}

fn check_size(columns: usize, name_bytes: usize, rows: usize) -> Result<(), InputError> {
    check_count(columns * rows, MOST_FIELDS, "values in the table")?;
    check_count(name_bytes * rows, MOST_NAME_BYTES, "bytes in the names of all tasks' variables")
}

/// The delimiter that the header has most of. A header of one column leaves the comma.
fn delimiter_of(text: &str) -> u8 {
    let unquoted: String = text.split('"').step_by(2).take(1000).collect();
    let header = unquoted.lines().next().unwrap_or_default();
    let count = |delimiter: &u8| header.bytes().filter(|byte| byte == delimiter).count();
    DELIMITERS.into_iter().max_by_key(count).unwrap_or(b',')
}

/// The CSV reader takes an open quote to run to the end of the file, which would swallow tasks.
fn check_quotes(text: &str, delimiter: u8, first_line: usize) -> Result<(), InputError> {
    let mut opened = None;
    let mut may_open = true;
    let mut line = first_line;
    for byte in text.bytes() {
        (opened, may_open) = match (byte, opened) {
            (b'"', Some(_)) => (None, true),
            (b'"', None) if may_open => (Some(line), false),
            _ => (opened, byte == delimiter || byte == b'\n'),
        };
        line += usize::from(byte == b'\n');
    }
    opened.map_or(Ok(()), |line| Err(InputError::new(format!("line {line} opens a quote that is never closed"))))
}

fn table(whole: &str, delimiter: Option<u8>) -> Result<Items, InputError> {
    let text = whole.trim_start_matches('\n');
    // Excel honours, and some exports write, a first line that names the delimiter.
    let (text, named) = match text.as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', named @ ..=127, b'\n', ..] => (&text[6..], Some(*named)),
        _ => (text, None),
    };
    let skipped = whole[..whole.len() - text.len()].lines().count();
    let delimiter = named.or(delimiter).unwrap_or_else(|| delimiter_of(text));
    check_quotes(text, delimiter, skipped + 1)?;
    let mut reader = csv::ReaderBuilder::new();
    let records = reader.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let mut records = records.into_records().flatten().filter(|row| row.iter().any(|field| !field.trim().is_empty()));
    let header = records.next().unwrap_or_default();
    check_count(header.len(), MOST_COLUMNS, "columns")?;
    let names = variable_names(&header)?;
    let named_columns: Vec<_> = (0..names.len()).filter(|column| !names[*column].is_empty()).collect();
    let name_bytes = names.iter().map(String::len).sum();
    // In a table typed as `a, b, c`, that space belongs to the delimiter.
    let is_spaced = header.len() > 1 && header.iter().skip(1).all(|title| title.starts_with(' '));
    let mut rows = Vec::new();
    for record in records.take(MOST_TASKS + 1) {
        let is_stray = |(column, field): &(usize, &str)| {
            // pandas and R number the rows in a first column with no header.
            let is_row_number = *column == 0 && field.parse::<u64>().is_ok();
            !field.trim().is_empty() && !is_row_number && names.get(*column).is_none_or(String::is_empty)
        };
        if let Some((column, _)) = record.iter().enumerate().find(is_stray) {
            let line = skipped as u64 + record.position().map_or(0, csv::Position::line);
            return Err(InputError::new(format!(
                "line {line} has a value in column {}, which has no header",
                column + 1
            ))
            .hint(
                "the first row must name each column, with no title above it; quote a value that holds the delimiter",
            ));
        }
        check_size(named_columns.len(), name_bytes, rows.len() + 1)?;
        let fields = named_columns.iter().map(|column| record.get(*column).unwrap_or_default());
        rows.push(
            fields.map(|field| field.strip_prefix(' ').filter(|_| is_spaced).unwrap_or(field).to_owned()).collect(),
        );
    }
    Ok(Items { names: names.into_iter().filter(|name| !name.is_empty()).collect(), rows })
}

/// A name for each column, empty where it has no header.
fn variable_names(header: &csv::StringRecord) -> Result<Vec<String>, InputError> {
    let mut taken = std::collections::HashSet::new();
    let name_of = |title: &str| {
        let name = title.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name };
        let problem = match name.as_str() {
            "" => return Ok(name),
            _ if title.parse::<f64>().is_ok_and(f64::is_finite) => "is a number, so the first row seems to be data",
            _ if name.bytes().all(|byte| byte == b'_') => "has no ASCII letter to name a variable with",
            _ if name.starts_with("TOWLINE_") && name != "TOWLINE_ITEM" => "is one of Towline's own variables",
            _ if !taken.insert(name.clone()) => "gives the same variable as an earlier one",
            _ => return Ok(name),
        };
        Err(InputError::new(format!("the header {} {problem}", quoted(title)))
            .hint("the first row of a table names its variables"))
    };
    header.iter().map(str::trim).map(name_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_read_however_a_spreadsheet_saved_them() {
        for text in [
            "rate,Model name\n\"0,5\",\"a \"\"b\"\"\nc\"\n1\n",
            "rate;Model name;\n0,5;\"a \"\"b\"\"\nc\";\n;;\n1;;",
            "\nsep=|\n\"rate\"| Model name \n0,5|\"a \"\"b\"\"\nc\"\n\n1|\n",
            ",rate,Model name\n0,\"0,5\",\"a \"\"b\"\"\nc\"\n1,1,\n",
            "rate\tModel name\n0,5\t\"a \"\"b\"\"\nc\"\n1\t\n",
        ] {
            let Items { names, rows } = Items::parse(text, "sweep.CSV").unwrap();
            assert_eq!(names, ["rate", "Model_name"]);
            assert_eq!(rows, [["0,5", "a \"b\"\nc"], ["1", ""]]);
        }
    }

    #[test]
    fn a_space_after_each_delimiter_is_dropped_only_if_the_header_has_it_too() {
        assert_eq!(Items::parse("a, b\n1, 2\n", "x.csv").unwrap().rows, [["1", "2"]]);
        assert_eq!(Items::parse("a,b\n1, 2\n", "x.csv").unwrap().rows, [["1", " 2"]]);
    }

    #[test]
    fn a_table_that_would_lose_data_is_refused() {
        for (text, cause) in [
            ("a,b\n1,2\n1,2,3\n", "line 3 has a value in column 3"),
            ("a,b\n1,\"2\n3,4\n", "line 2 opens a quote"),
            ("a b,a-b\n1,2\n", "same variable"),
            ("1,2\n3,4\n", "seems to be data"),
            ("a,b\n", "no task"),
            (",b\nname,2\n", "line 2 has a value in column 1"),
        ] {
            let message = Items::parse(text, "x.csv").err().unwrap().message;
            assert!(message.contains(cause), "{message}");
        }
    }
}
