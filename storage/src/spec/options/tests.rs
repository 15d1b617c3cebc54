use std::time::Duration;

use rand::prelude::*;

use super::*;

#[test]
fn sizes_and_durations_take_javas_spellings() {
    for (text, bytes) in [("256 MB", 256 << 20), ("1g", 1 << 30), (" 7 Kibibytes ", 7168), ("12", 12)] {
        assert_eq!(parse_size(text), Some(bytes), "{text}");
    }
    for text in ["", "MB", "1.5 GB", "-1", "1 MiB", "9223372036854775807 kb", "1 mb 2", "١"] {
        assert_eq!(parse_size(text), None, "{text}");
    }
    for (text, millis) in [("7 d", 604_800_000), ("5m", 300_000), ("2 Hours", 7_200_000), ("250", 250), ("3000 µs", 3)]
    {
        assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
    }
    for text in ["", "1 week", "1.5 h", "1 mins", "PT1H", "9223372036854775807 d"] {
        assert_eq!(parse_duration(text), None, "{text}");
    }
}

#[test]
fn a_near_miss_is_refused_and_other_keys_are_free() {
    for (key, meant) in [("primary_key", "primary-key"), ("buckets", "bucket"), ("File-Format", "file.format")] {
        assert!(check_option(key, "1").unwrap_err().to_string().contains(&format!("Did you mean '{meant}'")));
    }
    for key in ["owner", "my.note", "Type", "team", "file-index.bloom-filter.columns"] {
        assert_eq!(check_option(key, " any ").unwrap(), " any ");
    }
}

#[test]
fn no_option_leads_out_of_the_table() {
    for value in ["../x", "a/../../x", "/etc", "s3://bucket/x", "a\\b", ""] {
        for key in ["data-file.path-directory", "data-file.prefix"] {
            assert!(check_option(key, value).is_err(), "{key} = {value}");
        }
    }
    assert!(check_option("data-file.path-directory", "x/y").is_ok());
}

#[test]
fn random_values_are_refused_by_name_or_stored_in_a_form_that_reads_back() {
    let pieces = [
        "0",
        "1",
        "7",
        "-",
        "+",
        ".",
        " ",
        "\t",
        ",",
        ":",
        "/",
        "(",
        ")",
        "mb",
        "TB",
        "d",
        "µs",
        "İ",
        "🐢",
        "true",
        "orc",
        "truncate(",
        "e9",
        "2147483648",
        "9223372036854775807",
        "\0",
    ];
    let mut keys: Vec<_> = known_options().collect();
    keys.sort_unstable();
    let mut random = StdRng::seed_from_u64(5);
    let mut sizes = 0;
    for _ in 0..50_000 {
        let key = *keys.choose(&mut random).unwrap();
        let value: String = (0..random.random_range(0..4)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        match check_option(key, &value) {
            Err(error) => assert!(error.to_string().contains(key)),
            Ok(stored) => {
                assert_eq!(check_option(key, stored).unwrap(), stored);
                if keys::SIZES.split_whitespace().any(|size| size == key) {
                    let options = Options([(key.to_owned(), stored.to_owned())].into());
                    assert!(options.size(key).unwrap().unwrap() <= i64::MAX as u64);
                    sizes += 1;
                }
            }
        }
    }
    assert!(sizes > 50, "only {sizes} valid sizes were tried");
}
