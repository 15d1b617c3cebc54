"""Expressions with holes, by the kind of value that they give.

`{text}` is a column, a literal or another expression of that kind. `{number}` is a number of any
type, and a name in capitals is a constant. A template under `any` fills no other's hole.
"""


def lines(text: str) -> list[str]:
    return [template.strip() for line in text.splitlines() for template in line.split(";")]


def each(names: str, arguments: str) -> str:
    return "; ".join(f"{name}({arguments})" for name in names.split())


TEXT = (
    f"""
    {each("upper lower initcap reverse trim ltrim rtrim hex soundex url_encode mask", "{text}")}
    {each("md5 sha1 base64", "{text}")}; sha2({{text}}, 256); sha2({{bytes}}, {{small}})
    {each("substr left right repeat lpad rpad", "{text}, {small}")}; space({{small}})
    {each("lpad rpad", "{text}, {small}, {part}")}; {each("btrim replace", "{text}, {part}")}
    {each("replace translate", "{text}, {part}, {part}")}; chr({{int}})
    {each("split_part substring_index", "{text}, {part}, {small}")}
"""
    + """
    substring({text}, {small}, {small}); trim(BOTH {part} FROM {text}); {text} || {number}
    overlay({text} PLACING {part} FROM {small} FOR {small}); overlay({text}, {part}, {small})
    concat_ws({part}, {text}, {texts}, {int}); elt({small}, {text}, {part})
    regexp_replace({text}, {REGEX}, {REPLACEMENT}); regexp_extract({text}, {REGEX}, {small})
    regexp_replace({text}, {REGEX}, '-', 2); regexp_extract({text}, {REGEX}, 0)
    regexp_substr({text}, {REGEX}); array_join({texts}, {part}); array_join({texts}, ',', {part})
    date_format({time}, {SHOWN}); date_format({date}, {SHOWN}); from_unixtime({int})
    get_json_object({json}, {PATH}); to_json(from_json({json}, {SCHEMA})); schema_of_json({json})
    to_json(named_struct('n', {number}, 't', {time}, 's', {text}, 'm', {map}, 'b', {bytes}))
    to_csv(named_struct('n', {int}, 's', {text}, 'd', {date}))
    parse_url({url}, {URL_PART}); parse_url({url}, 'QUERY', 'x'); url_decode({url})
    format_string({REAL_FORMAT}, {double}); format_string({WHOLE_FORMAT}, {int})
    format_number({number}, {small}); format_number({money}, {LAYOUT}); to_char({money}, {PICTURE})
    bin({long}); hex({long}); conv({digits}, 16, 2); conv({digits}, 10, -16); string({number})
    decode(encode({text}, 'UTF-16'), 'UTF-16'); decode({small}, 1, 'one', NULL, 'none', {text})
"""
)

COUNT = (
    f"""
    {each("length octet_length bit_length ascii", "{text}")}; size({{ints}}); size({{map}})
    {each("instr levenshtein", "{text}, {part}")}; {each("locate find_in_set", "{part}, {text}")}
    {each("regexp_count regexp_instr", "{text}, {REGEX}")}; {each("hour minute second", "{time}")}
    {each("year quarter month day dayofweek weekday dayofyear weekofyear unix_date", "{date}")}
    {each("get element_at try_element_at", "{ints}, {small}")}; array_min({{ints}})
    {each("shiftleft shiftright shiftrightunsigned", "{int}, {small}")}; array_max({{ints}})
"""
    + """
    locate({part}, {text}, {small}); datediff({date}, {time}); bit_count({tiny}); year({when})
    json_array_length({json}); element_at({map}, {part}); {ints}[{small}]; {int} & {int}; ~{int}
    hash({number}, {text}); hash({ints}, {date}, {time}, {bool}); coalesce({int}, {small})
    aggregate({ints}, {small}, (a, x) -> a * 2 + x); nullif({int}, {number})
"""
)

CONDITION = (
    f"""
    {each("contains startswith endswith", "{text}, {part}")}; luhn_check({{digits}})
    {each("exists forall", "{ints}, x -> x > {small}")}
"""
    + """
    {number} {COMPARISON} {number}; {text} {COMPARISON} {text}; {digits} {COMPARISON} {number}
    {date} {COMPARISON} {time}; {when} {COMPARISON} {date}; {ints} {COMPARISON} {ints}
    {clock} {COMPARISON} {time}; {days} {COMPARISON} {elapsed}; {number} IN ({int}, {money})
    {text} LIKE {LIKE}; {text} NOT ILIKE {LIKE}; {text} RLIKE {REGEX}; isnan({double})
    array_contains({ints}, {small}); arrays_overlap({ints}, {ints}); {bool} AND {bool} OR {bool}
    map_contains_key({map}, {part}); year({time}) = 2024; to_date({time}) < DATE '2024-03-10'
"""
)

DATE = """
    date_add({date}, {small}); {date} - {small}; add_months({date}, {small}); last_day({date})
    next_day({date}, 'Tue'); trunc({date}, '{UNIT}'); to_date({when}); to_date({when}, {READ})
    date({time}); make_date(2023, {small}, {small}); {date} + {months}; {date} - {days}
"""

TIME = """
    date_trunc('{UNIT}', {time}); timestampadd({UNIT}, {small}, {time}); to_timestamp({when})
    to_timestamp({when}, {READ}); try_to_timestamp({when}, {READ}); try_to_timestamp({when})
    from_utc_timestamp({time}, {ZONE}); to_utc_timestamp({time}, {ZONE}); timestamp({clock})
    {time} + {months}; {time} - {days}; {time} + {elapsed}; {date} + {elapsed}; timestamp({date})
    timestamp_seconds({money}); timestamp_millis({int}); timestamp({float})
    make_timestamp(2024, 3, 10, {small}, 30, {money})
"""

INTS = (
    f"""
    {each("sort_array array_sort array_distinct array_compact reverse", "{ints}")}
    {each("array_union array_intersect array_except concat", "{ints}, {ints}")}
    {each("array_remove array_append array_prepend", "{ints}, {small}")}
    {each("slice array_insert", "{ints}, {small}, {small}")}; map_values({{map}})
    {each("sequence array_repeat", "{small}, {small}")}; sort_array({{ints}}, false)
"""
    + """
    transform({ints}, (x, i) -> x * i + {small}); filter({ints}, x -> x <> {small})
    zip_with({ints}, {ints}, (x, y) -> x - y); flatten(array({ints}, {ints}))
    array_sort(array_compact({ints}), (x, y) -> y % 3 - x % 3); sequence(1, 9, {small})
    transform({ints}, x -> size(filter({ints}, y -> y > x)))
"""
)

MAP = """
    map_filter({map}, (k, v) -> v > {small}); transform_values({map}, (k, v) -> v + length(k))
    transform_keys({map}, (k, v) -> k || {part}); map_concat({map}, {map}); map({part}, {small})
    map_zip_with({map}, {map}, (k, x, y) -> coalesce(x, 0) + y); map_from_arrays({texts}, {ints})
    map_from_entries(map_entries({map}))
"""

ANY = (
    f"""
    {each("abs negative sign floor ceil sqrt exp ln log10 log2 log1p rint cbrt", "{number}")}
    {each("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh cot degrees", "{money}")}
    {each("round bround", "{number}, {PLACES}")}; {each("floor ceil", "{money}, {PLACES}")}
    {each("try_add try_subtract try_multiply try_divide pmod", "{number}, {number}")}
    {each("greatest least coalesce nanvl pow log atan2 hypot array", "{number}, {number}")}
    {each("unix_timestamp unix_seconds unix_millis", "{time}")}; unix_timestamp({{when}})
    {each("unhex unbase64 crc32 try_to_binary", "{digits}")}; str_to_map({{text}})
"""
    + """
    {number} {OPERATOR} {number}; {money} {OPERATOR} {fine}; {digits} {OPERATOR} {int}
    {number} {OPERATOR} 100; {int} DIV {money}; {long} DIV {int}; if({bool}, {number}, {number})
    CAST({number} AS {TYPE}); CAST({digits} AS {TYPE}); TRY_CAST({number} AS {TYPE})
    TRY_CAST({number} AS DECIMAL(6,2)); CAST({digits} AS DECIMAL(6,2)); decimal({fine})
    TRY_CAST({digits} AS {TYPE}); CAST({time} AS BIGINT); CAST({when} AS TIMESTAMP_NTZ)
    extract({FIELD} FROM {time}); extract({FIELD} FROM {clock}); months_between({time}, {time})
    timestampdiff({UNIT}, {time}, {time}); {date} - {date}; {time} - {time}; {clock} + {elapsed}
    {elapsed} * {money}; {months} / {small}; {days} * {float}; {days} + {elapsed}; -{months}
    CAST({days} AS INT); extract(MINUTE FROM {elapsed}); abs({elapsed}); {elapsed} DIV {days}
    make_interval({small}, {small}, 0, {small}, {small}, 0, {money}); factorial({small})
    convert_timezone({ZONE}, {ZONE}, {clock}); width_bucket({double}, {small}, {small}, 4)
    sequence({date}, {date}, INTERVAL 7 YEARS); xxhash64({number}, {text}, {texts})
    split({text}, {REGEX}); split({text}, {REGEX}, {small}); regexp_extract_all({text}, {REGEX}, 0)
    from_json({json}, {SCHEMA}); json_object_keys({json}); from_csv({text}, 'a STRING, b INT')
    arrays_zip({ints}, {texts})[0]['1']; array_position({ints}, {small}); bit_get({int}, {small})
    try_to_number(string({money}), {PICTURE}); hex(lpad({bytes}, 3)); hex(substr({bytes}, {small}))
"""
)

TEMPLATES = {
    kind: [template for template in lines(text) if template]
    for kind, text in {
        "text": TEXT,
        "int": COUNT,
        "bool": CONDITION,
        "date": DATE,
        "time": TIME,
        "ints": INTS,
        "map": MAP,
        "any": ANY,
    }.items()
}

# Each line is one query, because an aggregate costs Spark a job.
AGGREGATES = [
    each("count min max sum avg try_sum", "{number}"),
    each("stddev stddev_pop variance var_pop skewness kurtosis median", "{money}"),
    each("covar_pop covar_samp regr_count regr_avgx regr_slope regr_sxy", "{money}, {small}"),
    each("bit_and bit_or bit_xor approx_count_distinct", "{int}"),
    each("min max", "{ints}") + "; " + each("min max sum avg", "{elapsed}"),
    each("every any count_if", "{bool}") + "; count(DISTINCT {small}, {bool})",
    each("percentile percentile_approx", "{int}, array(0, 0.3, 0.5, 1)"),
    "sort_array(collect_list({text})); sort_array(collect_set({small})); max({double})",
    "percentile_disc(0.4) WITHIN GROUP (ORDER BY {small} DESC)",
]
