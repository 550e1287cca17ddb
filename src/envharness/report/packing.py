"""Choosing the pages that fit in a report, by following links outward from its main ones."""

import base64
import heapq
import html
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from envharness.report.pages import NoSuchPage, link, page
from envharness.report.run import Run

ROW_BYTES = 1000
"""Set aside with each page, for its row in the list of episodes."""

# Text is escaped, so only a template can write these.
_CARD = '<section class="card">'
_LINKS = re.compile(r' href="#(/[^"]*?)(?:\?step=\d+)?"| data-image="(\w+)"')
_SHARES = {"episode": 10, "image": 6, "task": 3, "compare": 3, "list": 1}
"""How the room is divided while every kind of page still wants more."""
_MOST_MISFITS = 20


def kind_of(route: str) -> str:
    name = re.split("[/?]", route)[1]
    return name if name in _SHARES else "list"


class _Wanted(NamedTuple):
    """The least comes first, so every card gets its first example before any gets its second."""

    detours: int
    """How many lists of other rounds, or later pages, lie on the way to it."""
    place_in_card: int
    arrival: int
    route: str


@dataclass
class Packing:
    run: Run
    room: int
    seen: set[str]
    pages: dict[str, str] = field(default_factory=dict)
    images: dict[str, str] = field(default_factory=dict)
    """From an id to a data address."""
    _misfits: int = 0
    _waiting: dict[str, list[_Wanted]] = field(default_factory=lambda: {kind: [] for kind in _SHARES})
    _used: Counter[str] = field(default_factory=Counter)
    _arrivals: int = 0

    @property
    def full(self) -> bool:
        return self._misfits >= _MOST_MISFITS

    def want_episodes(self, positions: Iterable[int]) -> None:
        for position in positions:
            self._want([link("episode", self.run.store.id_at(position))[1:]], 0)

    def want_links(self, text: str, detours: int = 0) -> None:
        for card in text.split(_CARD):
            self._want((html.unescape(route) or f"/image/{image}" for route, image in _LINKS.findall(card)), detours)

    def _want(self, routes: Iterable[str], detours: int) -> None:
        places: Counter[str] = Counter()
        for route in routes:
            if route not in self.seen and not route.startswith("/episodes"):  # the browser filters that list
                kind = kind_of(route)
                heapq.heappush(self._waiting[kind], _Wanted(detours, places[kind], self._arrivals, route))
                places[kind] += 1
                self._arrivals += 1

    def fill(self) -> None:
        while not self.full and (kinds := [kind for kind in _SHARES if self._waiting[kind]]):
            kind = min(kinds, key=lambda kind: (self._waiting[kind][0].detours, self._used[kind] / _SHARES[kind]))
            wanted = heapq.heappop(self._waiting[kind])
            if wanted.route not in self.seen:
                self.seen.add(wanted.route)
                try:
                    self._add(kind, wanted)
                except NoSuchPage:
                    continue

    def _add(self, kind: str, wanted: _Wanted) -> None:
        name = wanted.route.removeprefix("/image/")
        text = self._image(name) if kind == "image" else page(self.run, wanted.route)
        size = len(text.encode()) + len(wanted.route) + ROW_BYTES
        if size > self.room:
            self._misfits += 1
            return
        self.room -= size
        self._used[kind] += size
        if kind == "image":
            self.images[name] = text
        else:
            self.pages[wanted.route] = text
            self.want_links(text, wanted.detours + (kind == "list"))

    def _image(self, name: str) -> str:
        if image := self.run.store.image(name):
            return f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
        raise NoSuchPage
