//! Tab completion. Names are asked of the server each time, so they are never stale.

use crate::client::Client;
use crate::lexer::{Escapes, Kind, Token, is_word_character, quote_name, tokens};
use crate::table_name::TableName;
use crate::terminal::printable;

const KEYWORDS: &str = "ADD ALTER AND AS ASC BETWEEN BIGINT BOOLEAN BY CALL CASE CAST COLUMN COLUMNS COMMENT CREATE \
    CROSS DATABASE DATABASES DATE DECIMAL DESC DESCRIBE DISTINCT DOUBLE DROP ELSE END EXCEPT EXISTS EXPLAIN EXTENDED \
    FALSE FROM FULL GROUP HAVING IF IN INNER INSERT INT INTERSECT INTERVAL INTO IS JOIN LEFT LIKE LIMIT NOT NULL OF \
    OFFSET ON OR ORDER OUTER OVER OVERWRITE PARTITION PARTITIONED PARTITIONS RENAME REPLACE RESET RIGHT SELECT SET \
    SHOW STRING TABLE TABLES TBLPROPERTIES THEN TIMESTAMP TRUE TRUNCATE UNION UNSET USE USING VALUES VERSION WHEN \
    WHERE WITH";
/// The words that a table's name follows. `d` is the end of `\d`.
const BEFORE_TABLE: [&str; 11] =
    ["FROM", "JOIN", "INTO", "TABLE", "UPDATE", "OVERWRITE", "DESCRIBE", "DESC", "EXISTS", "TRUNCATE", "d"];
const BEFORE_DATABASE: [&str; 3] = ["USE", "DATABASE", "SCHEMA"];

/// What is being typed at the cursor.
#[derive(Debug)]
pub struct Request {
    /// Where the text to replace begins.
    pub start: usize,
    prefix: String,
    quoted: bool,
    wanted: Wanted,
}

#[derive(Debug, PartialEq)]
enum Wanted {
    /// With the qualifiers typed so far.
    Table(Vec<String>),
    Database(Vec<String>),
    /// A column of one of these tables, or if unqualified, a keyword.
    Column {
        tables: Vec<TableName>,
        qualified: bool,
    },
}

impl Request {
    /// There is nothing to complete in a string or a comment.
    pub fn at(line: &str, cursor: usize, escapes: Escapes) -> Option<Self> {
        let mut before: Vec<_> = tokens(&line[..cursor], escapes).collect();
        let (start, prefix, quoted) = match before.last().copied() {
            Some(last) if last.kind == Kind::Word || (last.kind == Kind::Name && last.open) => {
                before.pop();
                (last.start, last.name()?.into_owned(), last.open)
            }
            Some(last) if last.open || last.text.starts_with("--") => return None,
            _ => (cursor, String::new(), false),
        };
        before.retain(|token| token.kind != Kind::Blank);
        let mut qualifiers = Vec::new();
        while let [.., name, dot] = before[..]
            && dot.kind == Kind::Symbol('.')
        {
            qualifiers.insert(0, name.name()?.into_owned());
            before.truncate(before.len() - 2);
        }
        let wanted = match before.last() {
            Some(previous) if is_one_of(previous, &BEFORE_TABLE) => Wanted::Table(qualifiers),
            Some(previous) if is_one_of(previous, &BEFORE_DATABASE) => Wanted::Database(qualifiers),
            _ => Wanted::Column {
                tables: tables_in_scope(line, cursor, escapes, qualifiers.last()),
                qualified: !qualifiers.is_empty(),
            },
        };
        Some(Self { start, prefix, quoted, wanted })
    }

    /// The replacements to offer. A lookup that fails offers nothing.
    pub async fn run(&self, client: &Client) -> Vec<String> {
        let prefix = self.prefix.to_lowercase();
        let fits = |name: &str| name.to_lowercase().starts_with(&prefix) && printable(name) == name;
        let names = self.names(client).await.unwrap_or_default();
        let mut offers: Vec<_> = names.iter().filter(|name| fits(name)).map(|name| self.spell(name)).collect();
        if matches!(self.wanted, Wanted::Column { qualified: false, .. }) && !self.quoted && !prefix.is_empty() {
            let lower_case = self.prefix == prefix;
            let keywords = KEYWORDS.split(' ').filter(|keyword| fits(keyword));
            offers.extend(keywords.map(|keyword| if lower_case { keyword.to_lowercase() } else { keyword.to_owned() }));
        }
        offers.sort();
        offers.dedup();
        offers
    }

    async fn names(&self, client: &Client) -> crate::Result<Vec<String>> {
        let (catalog, database) = client.current_database().await?;
        Ok(match &self.wanted {
            Wanted::Table(qualifiers) => match &qualifiers[..] {
                [] => [client.tables(&catalog, &database).await?, client.databases(&catalog).await?].concat(),
                // `x.` may be a database or a catalog.
                [first] => [client.tables(&catalog, first).await, client.databases(first).await]
                    .into_iter()
                    .flat_map(Result::unwrap_or_default)
                    .collect(),
                [catalog, database, ..] => client.tables(catalog, database).await?,
            },
            Wanted::Database(qualifiers) => match qualifiers.first() {
                None => [client.databases(&catalog).await?, client.catalogs().await?].concat(),
                Some(catalog) => client.databases(catalog).await?,
            },
            Wanted::Column { tables, .. } => {
                let schemas = futures::future::join_all(tables.iter().map(|table| client.table_schema(table))).await;
                schemas.iter().flatten().flat_map(|schema| schema.fields()).map(|field| field.name().clone()).collect()
            }
        })
    }

    fn spell(&self, name: &str) -> String {
        let plain = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(is_word_character)
            && !KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(name));
        if plain && !self.quoted { name.to_owned() } else { quote_name(name) }
    }
}

fn is_one_of(token: &Token<'_>, words: &[&str]) -> bool {
    words.iter().any(|word| token.text.eq_ignore_ascii_case(word))
}

/// The tables named by the statement at the cursor; with a qualifier, those that have it as name or alias.
fn tables_in_scope(line: &str, cursor: usize, escapes: Escapes, qualifier: Option<&String>) -> Vec<TableName> {
    let all: Vec<_> = tokens(line, escapes).filter(|token| token.kind != Kind::Blank).collect();
    let is_end = |token: &Token<'_>| token.kind == Kind::Symbol(';');
    let first = all.iter().rposition(|token| is_end(token) && token.start < cursor).map_or(0, |at| at + 1);
    let mut rest = all[first..].split(is_end).next().unwrap_or_default();
    let (mut tables, mut in_list) = (Vec::new(), false);
    while let [token, tail @ ..] = rest {
        rest = tail;
        in_list = is_one_of(token, &BEFORE_TABLE) || (in_list && token.kind == Kind::Symbol(','));
        if !in_list || rest.first().is_some_and(|next| is_one_of(next, &BEFORE_TABLE) && next.text.len() > 1) {
            continue;
        }
        let mut parts = Vec::new();
        while let Some(part) = take_name(&mut rest, |_| true) {
            parts.push(part);
            let [Token { kind: Kind::Symbol('.'), .. }, tail @ ..] = rest else { break };
            rest = tail;
        }
        take_name(&mut rest, |token| is_one_of(token, &["AS"]));
        let alias = take_name(&mut rest, |token| !KEYWORDS.split(' ').any(|keyword| is_one_of(token, &[keyword])));
        let called = alias.as_ref().or(parts.last()).map(|name| name.to_lowercase());
        if qualifier.is_none_or(|qualifier| called == Some(qualifier.to_lowercase())) {
            tables.extend(TableName::from_parts(parts));
        }
    }
    tables
}

fn take_name(rest: &mut &[Token<'_>], accept: impl Fn(&Token<'_>) -> bool) -> Option<String> {
    let name = rest.first().filter(|token| accept(token))?.name()?.into_owned();
    *rest = &rest[1..];
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` marks the cursor.
    fn request(line: &str) -> Option<Request> {
        Request::at(&line.replace('|', ""), line.find('|').unwrap(), Escapes::On)
    }

    fn columns_of(tables: &[&str], qualified: bool) -> Wanted {
        Wanted::Column { tables: tables.iter().map(|table| table.parse().unwrap()).collect(), qualified }
    }

    #[test]
    fn the_context_decides_what_is_offered() {
        for (line, prefix, wanted) in [
            ("select * from shop.or|", "or", Wanted::Table(vec!["shop".into()])),
            ("\\d `my t|", "my t", Wanted::Table(vec![])),
            ("USE |", "", Wanted::Database(vec![])),
            ("SELECT * FROM z; SELECT na| FROM a, s.b x JOIN c ON 1", "na", columns_of(&["a", "s.b", "c"], false)),
            ("SELECT o.| FROM orders AS o JOIN users u", "", columns_of(&["orders"], true)),
            ("INSERT INTO TABLE t (i|", "i", columns_of(&["t"], false)),
        ] {
            let request = request(line).unwrap();
            assert_eq!((request.prefix.as_str(), request.wanted), (prefix, wanted), "{line}");
        }
        assert!(request("SELECT 'fr|").is_none());
        assert!(request("SELECT 1 -- fr|").is_none());
    }

    #[test]
    fn any_text_can_be_completed_and_split() {
        for line in crate::fuzz::texts("from t . , ; ` ' \" \\ r é -- /* /*+ */ ␣ \n as", 10, 5000) {
            assert_eq!(tokens(&line, Escapes::On).map(|token| token.text).collect::<String>(), line);
            for (cursor, _) in line.char_indices() {
                assert!(Request::at(&line, cursor, Escapes::On).is_none_or(|request| request.start <= cursor));
            }
        }
    }
}
