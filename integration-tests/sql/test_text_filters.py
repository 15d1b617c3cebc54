"""A scan tests strings in ways of its own, which must agree with the same test on a computed value."""

import random

import pyarrow as pa


def test_equalities_and_patterns(db):
    chance = random.Random(3)

    def word(letters, most):
        return "".join(chance.choices(letters, k=chance.randint(0, most)))

    texts = [None, *(start + word("abé\0", 4) for start in ("", "abababa") for _ in range(400))]
    db.ingest("t", pa.table({"s": texts}), "create")
    for _ in range(150):
        values = chance.sample(texts[1:], chance.randint(1, 5))
        marks = ", ".join("?" * len(values))
        expected = sum(text in values for text in texts)
        assert db.value(f"SELECT count(*) FROM t WHERE s IN ({marks})", values) == expected, values
        like = f"{chance.choice(['', 'NOT'])} LIKE '{word('ab%%é', 6)}'"
        computed = db.value(f"SELECT count_if(s {like}) FROM t")
        assert db.value(f"SELECT count(*) FROM t WHERE s {like}") == computed, like
