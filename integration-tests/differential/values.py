"""Edge values, as SQL, by the name that a template's hole has."""


def texts(*values: str) -> list[str]:
    return ["'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'" for value in values]


def cast(to: str, *values: str) -> list[str]:
    return [f"CAST({value} AS {to})" for value in (*texts(*values), "NULL")]


def words(line: str) -> list[str]:
    return line.split()


def typed(to: str, *values: str) -> list[str]:
    return [f"CAST({value} AS {to})" for value in (*values, "NULL")]


# fmt: off
DOCUMENTS = [
    '{"a": 1, "b": "x", "c": [1, 2.50, null], "d": {"a": true}}', '{"a": "7", "b": 2, "c": []}',
    '{"a": null, "b": "\\u00e9\\n", "c": [[1, 2], [3]], "d": {"a": {"b": 1e3}}}', "{'a': 3}",
    '[{"a": 1}, {"a": 2, "c": [5]}, {"b": "y"}]', '[{"a": 1}]', "[1, 2]", "[]", "{}", '"text"',
    '{"a": 99999999999, "b": {"k": [1]}}', '{"a": 1.5} tail', '{"a": 1', "", "null", "12",
]

VALUES = {
    "bool": ["true", "false", "CAST(NULL AS BOOLEAN)"],
    "tiny": cast("TINYINT", *words("0 1 -1 7 127 -128")),
    "small": cast("INT", *words("0 1 1 2 2 3 5 -1 -2 -3 10")),
    "int": cast("INT", *words("0 1 -1 7 -15 25 100 1250 65537 2147483647 -2147483648")),
    "long": cast("BIGINT", *words("0 1 -1 255 -1000 1700000000 9223372036854775807")),
    "float": cast("FLOAT", *words("0 1.5 -2.5 0.1 16777216 NaN Infinity")),
    "double": cast("DOUBLE", *words(
        "0 -0.0 1 -1 0.5 2.5 -3.5 2.675 0.125 1e-5 1234567.891 1e7 1e300 NaN Infinity -Infinity")),
    "money": cast("DECIMAL(8,2)", *words("0 1 -1 0.05 2.50 -3.45 999.99 123456.78 -999999.99")),
    "fine": cast("DECIMAL(38,18)", *words("0 1 -0.5 0.000000000000000001 12345678901234567890.5")),
    "huge": cast("DECIMAL(38,0)", "0", "3", "-7", "9" * 38),
    "text": cast("STRING", "", " ", "a", "ab", "aaa", "a,b,,c", " Spark SQL ", "żółw", "a.b.c",
                 "o'neil mc-GEE", "x1y22z333", "5%_", "line\n", "a😀b", "ß", "k:1,j:2"),
    "part": cast("STRING", "", "a", "aa", ",", ".", " ", "ó", "SQL", "b"),
    "digits": cast("STRING", "0", "12", " -7 ", "+3", "1.5", "1e2", ".5", "5.", "ff", "", "x",
                   "2147483648", "NaN", "-inf", "1d", "true", "N"),
    "when": cast("STRING", "2024-02-29", "2023-02-29", "2024-1-2 3:4:5", "2024-03", "2024",
                 "2024-03-10T02:30:00", "2024-11-03 01:30:00.123456", " 1969-12-31 23:59:59.5 ",
                 "2024-01-02 03:04:05+08:00", "2024-01-02 03:04:05Z", "20240102", "soon"),
    "bytes": ["X''", "X'00'", "X'61'", "X'C3A9'", "X'616263646566'", "CAST(NULL AS BINARY)"],
    "date": cast("DATE", *words(
        "1970-01-01 1969-12-31 2024-02-29 2024-01-31 2023-01-01 2020-12-31 2024-03-10 1900-02-28")),
    "time": cast("TIMESTAMP", "1970-01-01", "1969-12-31 23:59:59.5", "2024-01-31 15:04:05.678901",
                 "2024-02-29 12:00:00", "2024-03-09 02:30:00", "2024-03-10 03:00:00",
                 "2024-11-03 01:30:00", "2024-11-04 01:30:00", "2021-01-03 00:00:01"),
    "clock": cast("TIMESTAMP_NTZ", "2024-03-10 02:30:00", "1969-12-31 23:59:59.5", "2024-01-31"),
    "months": typed("INTERVAL YEAR TO MONTH", "0", "1", "-1", "14", "-25"),
    "days": typed("INTERVAL DAY", "0", "1", "-1", "31"),
    "elapsed": typed("INTERVAL DAY TO SECOND", "0", "1.5", "-3600", "86400", "93784.000005"),
    "ints": typed("ARRAY<INT>", "array()", "array(1)", "array(3, 1, 2, 1)", "array(5, NULL)",
                  "array(NULL)", "array(2, -1, 10, 3, 0, 3, 7)"),
    "texts": typed("ARRAY<STRING>", "array()", "array('a')", "array('b', NULL, 'a', '', 'b')"),
    "map": typed("MAP<STRING, INT>", "map()", "map('a', 1)", "map('b', 2, 'a', NULL, '', 3)"),
    "json": cast("STRING", *DOCUMENTS),
    "url": cast("STRING", "https://u:p@example.com:8080/a/b%20c?x=1&y=two#top", "a/b?x=", "no url",
                "http://a_b/", "mailto:a@b.c", "file:///tmp/x", "http://[::1]:80", "a+b%2Fc", "%"),
}

# Holes that only a constant can fill.
CONSTANTS = {
    "PLACES": words("0 1 2 -1 -2 5 20"),
    "TYPE": words("BOOLEAN TINYINT INT BIGINT FLOAT DOUBLE STRING"),
    "OPERATOR": words("+ - * / %"),
    "COMPARISON": words("= <> < >= <=>"),
    "FIELD": words("YEAR QUARTER MONTH WEEK DAY DOW DOW_ISO DOY YEAROFWEEK HOUR MINUTE SECOND"),
    "UNIT": words("YEAR QUARTER MONTH WEEK DAY HOUR MINUTE SECOND MILLISECOND"),
    "ZONE": texts("UTC", "Asia/Kolkata", "America/Los_Angeles", "GMT+8", "-03:30", "PST"),
    "SHOWN": texts("yyyy-MM-dd HH:mm:ss.SSS", "yy/M/d h:m a", "EEE EEEE MMM MMMM", "D DDD Q QQQ F",
                   "k K 'o''clock' G", "X XX XXX x Z ZZZZ ZZZZZ O", "VV z", "y[ QQQQ]", "S SSSSSS"),
    "READ": texts("yyyy-MM-dd", "yyyyMMdd", "yyyy-M-d H:m:s", "yyyy-MM", "yyyy-MM-dd HH:mm:ssXXX",
                  "yyyy-MM-dd'T'HH:mm:ss", "yyyy-MM-dd[ HH:mm:ss[.SSSSSS]]", "yyyy"),
    "REGEX": texts("a", "a*", "", ",", ".", r"\.", r"\d+", r"(\w)(\d*)", r"\s+", "^a", "e$", "^$",
                   "[^a-c]", r"[a\-c]", "[a-z&&[^b]]", r"(.)\1", "(?<=a).", "a(?!a)", "(?i)s(Q)",
                   r"\bS", r"\p{L}+", r"\p{Punct}", r"\Q.\E", "(a)|(b)", "a++", "(?m)^.", "(?s)e."),
    "REPLACEMENT": texts("", "-", "<$0>", r"\$", "$1x"),
    "LIKE": texts("%", "_", "a%", "%a", "_%_", r"5\%\_", "%sql%", "a_b", "line_"),
    "PATH": texts("$", "$.a", "$.b", "$.c", "$.c[1]", "$.c[*]", "$.c[*][*]", "$.d.a", "$['d']",
                  "$[*].a", "$[0]", "$[*].c[*]", "a"),
    "SCHEMA": texts("a INT, b STRING", "a DOUBLE, c ARRAY<DOUBLE>", "d STRUCT<a: BOOLEAN>, a LONG",
                    "ARRAY<STRUCT<a: INT>>", "MAP<STRING, STRING>", "ARRAY<INT>", "a DECIMAL(4,1)"),
    "URL_PART": texts(*words("HOST PATH QUERY REF PROTOCOL FILE AUTHORITY USERINFO")),
    "REAL_FORMAT": texts("%f", "%.2f", "%,12.1f", "%+08.0f", "%e", "%.3g", "%(.1f", "%-8s|"),
    "WHOLE_FORMAT": texts("%d", "%05d", "%,d", "%x", "%#o", "%-6s|%<d", "%b"),
    "LAYOUT": texts("#,###.##", "0.00", "000.#", "#.##", "$#,##0.0", "0.0%"),
    "PICTURE": texts("999", "000.00", "999,999.99", "S9999.99", "$999.99MI", "9990.99PR"),
}
# fmt: on

NUMBERS = words("tiny int long float double money fine huge")
