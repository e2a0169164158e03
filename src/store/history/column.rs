//! The three types of column that a history has, to and from Parquet.

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::FileReader;
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedRowGroupWriter;

type Group<'g, 'b> = SerializedRowGroupWriter<'g, &'b mut Vec<u8>>;

/// The cells of a column, some of which are not null.
pub enum Column {
    /// Every row has this text. Most columns are like that, and decoding them would be most of the work.
    Constant(String),
    /// All texts in one string, and the span of each cell in it.
    Texts(String, Vec<Option<(usize, usize)>>),
    Floats(Vec<Option<f64>>),
    Integers(Vec<Option<i64>>),
    /// A type that no column of a history has.
    Other,
}

impl Column {
    /// Reads a file's nth column, unless all its cells are null.
    pub fn read(file: &dyn FileReader, place: usize) -> Result<Option<Self>> {
        let height = file.metadata().file_metadata().num_rows() as usize;
        if let [group] = file.metadata().row_groups()
            && let Some(statistics) = group.column(place).statistics()
        {
            match (statistics.null_count_opt(), statistics) {
                (Some(0), Statistics::ByteArray(range)) => {
                    if let Some(least) = range.min_opt().filter(|it| Some(*it) == range.max_opt()) {
                        return Ok(Some(Self::Constant(least.as_utf8()?.into())));
                    }
                }
                (Some(nulls), _) if nulls as usize == height => return Ok(None),
                _ => {}
            }
        }

        let (mut texts, mut floats, mut integers, mut others) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for index in 0..file.num_row_groups() {
            match file.get_row_group(index)?.get_column_reader(place)? {
                ColumnReader::ByteArrayColumnReader(reader) => texts.extend(cells(reader, height)?),
                ColumnReader::DoubleColumnReader(reader) => floats.extend(cells(reader, height)?),
                ColumnReader::Int64ColumnReader(reader) => integers.extend(cells(reader, height)?),
                // This is what other programs make of a column with no value.
                ColumnReader::Int32ColumnReader(reader) => others.extend(cells(reader, height)?),
                _ => return Ok(Some(Self::Other)),
            }
        }
        if texts.len() + floats.len() + integers.len() + others.len() != height {
            return Err(ParquetError::General(
                "a column is not as long as the table".into(),
            ));
        }
        Ok(if texts.iter().any(Option::is_some) {
            Some(Self::of_texts(&texts)?)
        } else if floats.iter().any(Option::is_some) {
            Some(Self::Floats(floats))
        } else if integers.iter().any(Option::is_some) {
            Some(Self::Integers(integers))
        } else {
            others.iter().any(Option::is_some).then_some(Self::Other)
        })
    }

    fn of_texts(cells: &[Option<ByteArray>]) -> Result<Self> {
        let (mut all, mut spans) = (String::new(), Vec::with_capacity(cells.len()));
        for cell in cells {
            let start = all.len();
            if let Some(text) = cell {
                all += text.as_utf8()?;
            }
            spans.push(cell.as_ref().map(|_| (start, all.len())));
        }
        Ok(Self::Texts(all, spans))
    }
}

/// Reads at most `most` cells. Parquet stores only the values, and beside them a level that is 0 for a null.
fn cells<T: DataType>(mut reader: ColumnReaderImpl<T>, most: usize) -> Result<Vec<Option<T::T>>> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    reader.read_records(most, Some(&mut levels), None, &mut values)?;
    let mut values = values.into_iter();
    if levels.is_empty() {
        // The column is required, and so has no levels.
        return Ok(values.map(Some).collect());
    }
    Ok(levels
        .iter()
        .map(|level| if *level > 0 { values.next() } else { None })
        .collect())
}

/// A type that a column can have.
pub trait Cell<'a>: Copy {
    type Stored: DataType;

    /// A column of this type, in Parquet's language for schemas.
    fn declaration(name: &str) -> String;
    fn stored(self) -> <Self::Stored as DataType>::T;
    fn fits(column: &Column) -> bool;
    fn at(column: &'a Column, row: usize) -> Option<Self>;
    fn csv(self) -> String;

    /// Writes the group's next column.
    fn write(cells: Vec<Option<Self>>, group: &mut Group) -> Result<()> {
        let levels: Vec<i16> = cells.iter().map(|cell| cell.is_some().into()).collect();
        let values: Vec<_> = cells.into_iter().flatten().map(Self::stored).collect();
        let mut column = group.next_column()?.expect("the schema has every column");
        column
            .typed::<Self::Stored>()
            .write_batch(&values, Some(&levels), None)?;
        column.close()
    }
}

impl<'a> Cell<'a> for &'a str {
    type Stored = ByteArrayType;

    fn declaration(name: &str) -> String {
        format!("optional binary {name} (STRING);")
    }

    fn stored(self) -> ByteArray {
        self.into()
    }

    fn fits(column: &Column) -> bool {
        matches!(column, Column::Constant(_) | Column::Texts(..))
    }

    fn at(column: &'a Column, row: usize) -> Option<Self> {
        match column {
            Column::Constant(text) => Some(text),
            Column::Texts(all, spans) => spans[row].map(|(start, end)| &all[start..end]),
            _ => None,
        }
    }

    /// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
    fn csv(self) -> String {
        let is_live =
            self.starts_with(['\t', '\r']) || self.trim_start().starts_with(['=', '+', '-', '@']);
        if is_live {
            format!("'{self}")
        } else {
            self.into()
        }
    }
}

impl Cell<'_> for f64 {
    type Stored = DoubleType;

    fn declaration(name: &str) -> String {
        format!("optional double {name};")
    }

    fn stored(self) -> f64 {
        self
    }

    fn fits(column: &Column) -> bool {
        matches!(column, Column::Floats(_))
    }

    fn at(column: &Column, row: usize) -> Option<Self> {
        let Column::Floats(cells) = column else {
            return None;
        };
        cells[row]
    }

    fn csv(self) -> String {
        self.to_string()
    }
}

impl Cell<'_> for i64 {
    type Stored = Int64Type;

    fn declaration(name: &str) -> String {
        format!("optional int64 {name};")
    }

    fn stored(self) -> i64 {
        self
    }

    fn fits(column: &Column) -> bool {
        matches!(column, Column::Integers(_))
    }

    fn at(column: &Column, row: usize) -> Option<Self> {
        let Column::Integers(cells) = column else {
            return None;
        };
        cells[row]
    }

    fn csv(self) -> String {
        self.to_string()
    }
}
