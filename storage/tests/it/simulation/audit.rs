//! Whether the rows that somebody read agree with what the clients were told.

use itertools::Itertools;
use paimon_storage::{Error, ErrorKind};

use super::bank::{JOURNAL, Row, Statement, amount};

#[derive(Debug, Clone)]
pub enum Outcome {
    /// Its process died, or it has not ended yet.
    Unanswered,
    Acknowledged,
    Failed(Error),
}

impl Outcome {
    fn rules_out_an_effect(&self) -> bool {
        let Self::Failed(error) = self else { return false };
        let admits = |words| error.to_string().contains(words);
        error.kind() != ErrorKind::Io || !admits("may or may not have taken effect") && !admits("is committed")
    }
}

/// What one read of all tables found.
#[derive(Debug)]
pub struct Audit {
    /// The outcomes when it began.
    pub before: Vec<Outcome>,
    pub tables: Vec<Vec<Row>>,
}

impl Audit {
    /// `outcomes` are the final ones.
    pub fn check(&self, statements: &[Statement], outcomes: &[Outcome]) -> Result<(), String> {
        if let Some(id) = self.tables.iter().flat_map(|rows| rows.iter().map(|row| row[0]).duplicates()).next() {
            return Err(format!("id {id} is there twice: {:?}", self.tables));
        }
        if self.tables.iter().flatten().map(|row| row[2]).sum::<i64>() != 0 {
            return Err(format!("money was made or lost: {:?}", self.tables));
        }
        for (number, statement) in statements.iter().enumerate() {
            let booked = |table: usize, id| self.row(table, id).map_or(0, |row| times(number, row[2]));
            let noted = i64::from(self.row(JOURNAL, number as i64).is_some());
            let is_acknowledged = matches!(self.before[number], Outcome::Acknowledged);
            // How often each of its parts took effect.
            let counts = match *statement {
                Statement::Note => vec![noted],
                Statement::Transfer { table, from, to, .. } => vec![-booked(table, from), booked(table, to)],
                Statement::Wire { from, to } => vec![-booked(0, from), booked(1, to), noted],
                // Another statement may have opened it.
                Statement::Open { table, id } if is_acknowledged => vec![self.row(table, id).is_some().into()],
                _ => continue,
            };
            let problem = match counts.iter().all_equal_value() {
                Ok(0) if is_acknowledged => "was acknowledged, and is lost",
                Ok(1) if outcomes[number].rules_out_an_effect() => "failed, and took effect",
                Ok(0 | 1) => continue,
                Ok(_) => "took effect more than once",
                Err(_) => "took effect in part",
            };
            return Err(format!("statement {number} {problem}: {:?}", self.tables));
        }
        Ok(())
    }

    fn row(&self, table: usize, id: i64) -> Option<&Row> {
        self.tables[table].iter().find(|row| row[0] == id)
    }
}

/// How often a statement's amount is in a balance: its digit, if digits run from -4 to 3.
fn times(number: usize, balance: i64) -> i64 {
    let offset: i64 = (0..=number).map(|digit| 4 * amount(digit)).sum();
    (balance + offset).div_euclid(amount(number)).rem_euclid(8) - 4
}
