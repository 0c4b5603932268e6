"""Values like those that applications cache, made up from a seed.

Their text has a vocabulary of 5,000 invented words, some far commoner than others, and their ids,
tokens and checksums are random. So they compress about as well as real ones.
"""

import itertools
import json
import random
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

VOCABULARY = 5000


class Author:
    def __init__(self) -> None:
        self.draws = draws = random.Random(1)
        syllables = [
            a + b for a in "bcdfghlmnprstvw" for b in ("a", "e", "i", "o", "u", "er", "an")
        ]
        self.words = [
            "".join(draws.choices(syllables, k=1 + (rank > 30) + draws.randrange(2)))
            for rank in range(VOCABULARY)
        ]
        self.weights = list(itertools.accumulate(1 / (1 + rank) for rank in range(VOCABULARY)))

    def text(self, least: int, most: int) -> str:
        count = self.draws.randint(least, most)
        return " ".join(self.draws.choices(self.words, cum_weights=self.weights, k=count))

    def one_of(self, count: int) -> str:
        return self.words[100 + self.draws.randrange(count)]

    def token(self) -> str:
        return self.draws.randbytes(16).hex()

    def time(self) -> int:
        return 1_800_000_000 + self.draws.randrange(10**6)


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def session(author: Author) -> bytes:
    user = author.draws.randrange(10**7)
    tokens = {"sid": author.token(), "form_key": author.token()}
    return compact({"user": user, **tokens, "login_at": author.time(), "shop": author.one_of(50)})


def customer(author: Author) -> dict[str, int | str]:
    return {
        "customer_id": author.draws.randrange(10**7),
        "first_name": author.text(1, 1).title(),
        "last_name": author.text(1, 2).title(),
        "email": f"{author.text(1, 1)}@{author.one_of(20)}.example",
        "street": f"{author.text(1, 3).title()} {author.draws.randrange(200)}",
        "postcode": str(author.draws.randrange(10**5)),
        "city": author.one_of(300).title(),
        "country": author.one_of(8),
        "newsletter": author.draws.randrange(2),
        "created_at": author.time(),
    }


def php(author: Author) -> bytes:
    """A database row, in the form of PHP's serialize()."""

    def field(value: int | str) -> str:
        return f"i:{value};" if isinstance(value, int) else f's:{len(value)}:"{value}";'

    row = customer(author) | {"note": author.text(0, 24), "group": author.one_of(4)}
    return f"a:{len(row)}:{{{''.join(field(k) + field(v) for k, v in row.items())}}}".encode()


def api_reply(author: Author) -> bytes:
    draws = author.draws
    lines = [
        {
            "article": draws.randrange(10**6),
            "title": author.text(2, 5),
            "quantity": draws.randint(1, 3),
            "price": {"amount": draws.randrange(100) * 100 + 99, "currency": "EUR"},
        }
        for _ in range(draws.randint(1, 6))
    ]
    payment = {"method": author.one_of(3), "reference": author.token(), "paid_at": author.time()}
    order = {"order": author.token(), "status": author.one_of(5), "etag": author.token()}
    return compact(order | {"customer": customer(author), "lines": lines, "payment": payment})


def html(author: Author) -> bytes:
    """Search results, of 2 to 20 KB."""
    size, page = 2000 * 10 ** author.draws.random() ** 2, ""
    while len(page) < size:
        article = author.draws.randrange(10**6)
        page += (
            f'<li class="result result--{author.one_of(3)}">\n'
            f'  <a class="result__link" href="/articles/{article}">\n'
            f'    <img class="result__picture" src="/pictures/{article}.webp"'
            ' loading="lazy" alt="">\n'
            f'    <h3 class="result__title">{author.text(2, 6)}</h3>\n  </a>\n'
            f'  <p class="result__summary">{author.text(5, 40)}</p>\n</li>\n'
        )
    return page.encode()


KINDS: dict[str, Callable[[Author], bytes]] = {
    "session": session,
    "php": php,
    "json": api_reply,
    "html": html,
    "zlib": lambda author: zlib.compress(html(author)),
}


def make(kind: str, count: int) -> list[bytes]:
    author = Author()
    return [KINDS[kind](author) for _ in range(count)]


def save(values: Sequence[bytes], path: Path) -> Path:
    """In the form that the load generator's --values reads."""
    path.write_bytes(b"".join(b"%d:%s" % (len(value), value) for value in values))
    return path
