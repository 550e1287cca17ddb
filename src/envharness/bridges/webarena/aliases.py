"""One address for a site, whichever copy an episode got, so that what is recorded on one copy replays on another."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from envharness.bridges.webarena.options import Instance


def renaming(old: Instance, new: Instance) -> Callable[[str], str]:
    hosts = {urlsplit(old[site]).netloc: urlsplit(new[site]).netloc for site in old}
    pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, hosts))})(?![\w-]|[:.]\w)")
    return lambda text: pattern.sub(lambda found: hosts[found[0]], text)
