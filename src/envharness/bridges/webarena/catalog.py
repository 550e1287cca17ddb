"""WebArena's tasks: which are for training, and which seed starts each."""

import functools
import json
from dataclasses import dataclass
from typing import Any

from envharness.bridges._browser.options import package_folder
from envharness.bridges._common import FIRST_SEED, held_out
from envharness.bridges.webarena.options import Instance, Options, variable
from envharness.core.data import content_id
from envharness.core.errors import InputError


@dataclass(frozen=True)
class Entry:
    config: dict[str, Any]
    """As published: it holds the gold answer, and `__SHOPPING__` and the like for addresses."""
    split: str

    @property
    def id(self) -> str:
        return str(self.config["task_id"])

    @property
    def seed(self) -> int:
        return FIRST_SEED[self.split] + int(self.id)

    @property
    def sites(self) -> list[str]:
        return sorted(self.config["sites"])

    @property
    def task_type(self) -> str:
        return _task_type(self.config)

    def on(self, instance: Instance) -> dict[str, Any]:
        text = json.dumps(self.config)
        for site, address in instance.items():
            text = text.replace(f"__{site.upper()}__", address)
        config: dict[str, Any] = json.loads(text)
        return config


def _task_type(config: dict[str, Any]) -> str:
    return str(config["sites"][0]) if len(config["sites"]) == 1 else "multi_site"


@functools.lru_cache(maxsize=8)
def all_entries(test_share: float) -> dict[str, Entry]:
    """By id. Tasks of one template differ in a word or two, so a template is held out whole."""
    configs = json.loads((package_folder("webarena", "webarena") / "test.raw.json").read_bytes())
    types = {config["intent_template_id"]: _task_type(config) for config in configs}
    tested = held_out(sorted(types, key=lambda template: (types[template], content_id(template))), test_share)
    entries = [Entry(config, "test" if config["intent_template_id"] in tested else "train") for config in configs]
    return {entry.id: entry for entry in entries}


def playable(options: Options) -> list[Entry]:
    """Those whose sites are all set."""
    known = set(options.instances()[0])
    entries = [entry for entry in all_entries(options.test_share).values() if known.issuperset(entry.sites)]
    if not entries:
        raise InputError(f"webarena has no task that it can play. {how_to_set(unset_sites(options))}")
    return entries


def unset_sites(options: Options) -> list[str]:
    needed = {site for entry in all_entries(options.test_share).values() for site in entry.sites}
    return sorted(needed - set(options.instances()[0]))


def how_to_set(sites: list[str]) -> str:
    return (
        f"Unset: {', '.join(sites)}. Give a site's address under the option `sites`, "
        f"or in a variable such as ${variable(sites[0])}."
    )


def choose(options: Options, seed: int) -> Entry:
    if options.task_id is not None:
        entry = all_entries(options.test_share).get(options.task_id.removeprefix("webarena."))
        if entry is None:
            raise InputError(f"webarena has no task '{options.task_id}'. Its ids are the numbers from 0 to 811.")
        if unset := [site for site in unset_sites(options) if site in entry.sites]:
            raise InputError(f"The webarena task {entry.id} needs a site. {how_to_set(unset)}")
        return entry
    entries = playable(options)
    if exact := [entry for entry in entries if entry.seed == seed]:
        return exact[0]
    training = [entry for entry in entries if entry.split == "train"]
    if not training:
        raise InputError("Every webarena task is held out. Name one in the option `task_id`.")
    return training[seed % len(training)]
