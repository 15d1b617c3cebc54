"""The Python snippets in docs/clients.md, as a reader would paste them."""

import re

from harness import ROOT


def test_snippets(server, db, capsys):
    page = (ROOT / "docs/clients.md").read_text().replace("127.0.0.1:32010", server.address)
    for snippet in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(snippet, {})
    assert db.value("SELECT answer FROM answers") == 42
    assert db.value("SELECT sum(id) FROM ids") == 6
    assert "['answers', 'ids']" in capsys.readouterr().out
