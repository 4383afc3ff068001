"""Seeded inputs for the libraries, each with its right answer, which no library here computes."""

import json
import random
import string
from typing import NamedTuple


class Document(NamedTuple):
    text: str
    answer: str


class Words(random.Random):
    """A random generator of invented words, of which a few are frequent, as in prose."""

    def __init__(self) -> None:
        super().__init__(0)
        letters = string.ascii_lowercase
        # The last letter keeps a word from being a keyword of SQL or YAML.
        stems = ("".join(self.choices(letters, k=self.randint(2, 8))) for _ in range(2000))
        self.vocabulary = [stem + "q" for stem in stems]

    def word(self) -> str:
        return self.vocabulary[int(len(self.vocabulary) ** self.random()) - 1]

    def phrase(self, longest: int = 12) -> str:
        return " ".join(self.word() for _ in range(self.randint(2, longest)))


def prose(lines: int) -> Document:
    """Return plain text, which must survive compression unchanged."""
    words = Words()
    text = "".join(f"{words.phrase()}.\n" for _ in range(lines))
    return Document(text, text)


def markdown(sections: int) -> Document:
    """Return Markdown and its HTML."""
    words = Words()
    text, html = [], []
    for _ in range(sections):
        title, code, link = words.phrase(4), words.phrase(), words.word()
        first, second, third, quote = (words.phrase(30) for _ in range(4))
        stressed, strong, name = (words.word() for _ in range(3))
        items = [words.phrase() for _ in range(3)]
        text += [
            f"## {title}\n",
            f"{first} *{stressed}* & **{strong}**\n{second} `{name}`",
            f"[{name}](/{link}) {third}\n",
            *(f"- {item}" for item in items),
            f"\n> {quote}\n\n```\n{code}\n```\n",
        ]
        html += [
            f"<h2>{title}</h2>",
            f"<p>{first} <em>{stressed}</em> &amp; <strong>{strong}</strong>",
            f'{second} <code>{name}</code>\n<a href="/{link}">{name}</a> {third}</p>\n<ul>',
            *(f"<li>{item}</li>" for item in items),
            f"</ul>\n<blockquote>\n<p>{quote}</p>\n</blockquote>",
            f"<pre><code>{code}\n</code></pre>",
        ]
    return Document("\n".join(text) + "\n", "\n".join(html) + "\n")


def yaml(records: int) -> Document:
    """Return YAML in the emitter's layout. The answer is the same without its comments."""
    words = Words()
    text, answer = [], []
    for number in range(records):
        record = (
            f'- id: {number}\n  name: {words.phrase(4)}\n  title: "{words.phrase()}"\n'
            f"  tags: [{words.word()}, {words.word()}]\n"
            f"  owner:\n    {words.word()}: {words.phrase()}\n"
            f"  notes: |\n    {words.phrase()}\n    {words.phrase()}\n"
        )
        text.append(f"# {words.phrase()}\n{record}")
        answer.append(record)
    return Document("".join(text), "".join(answer))


def sql(queries: int) -> Document:
    """Return SQL, and the same with its keywords in capitals and with no white space."""
    words = Words()
    template = (
        "SELECT a.{}, {}(b.{}) AS {}, CASE WHEN {} > 10 THEN 'x' ELSE 'y' END FROM {} a "
        "JOIN {} b ON a.{} = b.{} WHERE {} IN (SELECT {} FROM {} WHERE {} < 5) ORDER BY {};\n"
    )
    answer = "".join(template.format(*(words.word() for _ in range(14))) for _ in range(queries))
    return Document(answer.lower(), "".join(answer.split()))


def toml(tables: int) -> Document:
    """Return TOML, and its values as JSON."""
    words = Words()
    values = {
        f"{words.word()}-{number}": {
            "title": words.phrase(),
            "port": words.randint(1, 65535),
            "weight": round(words.random(), 3),
            "enabled": words.random() < 0.5,
            "tags": [words.word() for _ in range(3)],
        }
        for number in range(tables)
    }
    lines = []
    for name, table in values.items():
        lines.append(f"[{name}]  # {words.phrase(6)}")
        lines += [f"{key} = {json.dumps(value)}" for key, value in table.items()]
    return Document("\n".join(lines) + "\n", json.dumps(values))
