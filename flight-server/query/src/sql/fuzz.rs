//! Mutated statements must be parsed and bound, or refused with a message that blames them. None may panic.

use rand::prelude::*;

use super::{Escapes, Statement, parse};
use crate::ErrorKind;
use crate::engine::bind::{Binder, Context, Parameters};
use crate::engine::source::Sources;
use crate::engine::zone::Zone;

const SEEDS: &[&str] = &[
    "SELECT 1 + 2.5 * -3L DIV 4 , 'a\\'b' || \"c\" , X'1f' , r'\\d' , 1e3 , .5BD , '\\u00e9' IN ( 'é' , NULL )",
    "SELECT CAST ( '2024-1-2 3:4:5.6+08:00' AS TIMESTAMP ) + INTERVAL 1 DAY - INTERVAL '2 hours' , DATE '2024-01-31' + 1",
    "SELECT array ( 1 , NULL ) [ 0 ] , map ( 'k' , struct ( 1 AS a ) ) . k . a , round ( 2.675D , 2 ) , substr ( 'żółw' , -3 , 2 )",
    "WITH c ( n ) AS ( SELECT id FROM range ( 3 ) ) SELECT n , sum ( n ) OVER ( ORDER BY n ROWS 1 PRECEDING ) FROM c ORDER BY 1 LIMIT 2",
    "SELECT a , count ( * ) , avg ( b ) FROM VALUES ( 1 , 2.0 ) , ( ? , ? ) AS v ( a , b ) WHERE b BETWEEN 1 AND 3 GROUP BY a HAVING max ( b ) > 1",
    "SELECT * FROM range ( 2 ) a FULL JOIN range ( 3 ) b USING ( id ) UNION ALL SELECT CASE WHEN true THEN 1 ELSE 0 END",
    "SELECT /*+ OPTIONS( 'k' = 'v' ) */ * FROM `t$files` FOR VERSION AS OF 'tag' x , db . t TIMESTAMP AS OF 1 -- end",
    "INSERT OVERWRITE TABLE t PARTITION ( d = date'2020-01-01' , h ) ( a , b ) VALUES ( :x , DEFAULT ) ;",
    "CREATE OR REPLACE TABLE t ( a MAP < INT , ARRAY < DECIMAL ( 5 , 2 ) > > NOT NULL ) TBLPROPERTIES ( 'k' = 'v' )",
    "MERGE INTO t a USING s ON a . k = s . k WHEN MATCHED AND s . v > 1 THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT ( k ) VALUES ( 1 )",
    "WITH c AS ( SELECT 1 ) UPDATE t SET s . x = 1 , y = DEFAULT WHERE k IN ( SELECT * FROM c )",
    "CALL sys . create_tag ( table => 't' , tag => $1 )",
    "SELECT a , ( SELECT count ( * ) FROM range ( 3 ) WHERE id < a LIMIT 1 ) FROM VALUES 1 , 2 t ( a ) WHERE ( a , a ) NOT IN ( SELECT id , a FROM range ( 2 ) )",
    "SELECT grouping ( a ) , explode ( array ( max ( b ) ) ) FROM range ( 2 ) t ( a ) , LATERAL ( SELECT a + 1 ) LATERAL VIEW OUTER stack ( 1 , a ) s AS b GROUP BY ROLLUP ( a )",
    "FROM range ( 3 ) PIVOT ( count ( * ) FOR id IN ( 1 AS x , 2 y ) ) UNPIVOT ( v FOR k IN ( x , y ) ) SELECT v EXCEPT ALL VALUES ( 1 ) SORT BY 1",
    "SET `spark.paimon.scan.snapshot-id` = 1",
    "EXPLAIN ANALYZE SELECT 1 :: STRING LIKE '1!%' ESCAPE '!' , trim ( BOTH 'x' FROM 'xa' ) , 1 IS DISTINCT FROM 2",
];

fn check(text: &str) -> Result<(), crate::Error> {
    let context = Context {
        zone: Zone::utc(),
        catalog: String::new(),
        database: String::new(),
        user: "".into(),
        start_micros: 0,
    };
    if let Statement::Query(query) = parse(text, Escapes::Backslash)?.statement {
        Binder::new(&context, &Sources::default(), Parameters::Unknown).query(&query)?;
    }
    Ok(())
}

#[test]
fn mutated_statements_never_panic() {
    let mut random = StdRng::seed_from_u64(5);
    let words: Vec<&str> = SEEDS.iter().flat_map(|seed| seed.split(' ')).collect();
    let characters: Vec<char> = "'\"`\\()[].,;:$?/*+-e0é😀\n\0".chars().collect();
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut statement: Vec<String> = SEEDS.choose(&mut random).unwrap().split(' ').map(str::to_owned).collect();
        for _ in 0..random.random_range(1..3) {
            let (at, word) = (random.random_range(0..statement.len()), words.choose(&mut random).unwrap());
            match random.random_range(0..5) {
                0 => statement[at].clear(),
                1 => statement.insert(at, word.to_string()),
                2 => statement[at] = word.to_string(),
                3 => statement.truncate(at + 1),
                _ => {
                    let boundary =
                        statement[at].char_indices().map(|(offset, _)| offset).choose(&mut random).unwrap_or(0);
                    statement[at].insert(boundary, *characters.choose(&mut random).unwrap());
                }
            }
        }
        let text = statement.join(" ");
        match std::panic::catch_unwind(|| check(&text)).unwrap_or_else(|_| panic!("panicked on {text}")) {
            Ok(()) => accepted += 1,
            Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "{text}: {error}"),
        }
    }
    assert!(accepted > 500, "only {accepted} statements were valid, so little beyond the lexer was tested");
}

#[test]
fn nesting_that_makes_the_parser_backtrack_ends() {
    for (open, close) in [
        ("position(", ")"),
        ("(", ""),
        ("case ", ""),
        ("not(", ""),
        ("(select * from (", ""),
        ("trim(", ""),
        ("(delete from (", ""),
    ] {
        let text = format!("SELECT * FROM t WHERE {}1{}", open.repeat(30), close.repeat(29));
        // As much stack as the server gives a statement.
        let thread = std::thread::Builder::new().stack_size(32 << 20);
        let refusal = thread.spawn(move || check(&text).unwrap_err()).unwrap().join().unwrap();
        assert_eq!(refusal.kind(), ErrorKind::InvalidArgument, "{open}");
    }
}
