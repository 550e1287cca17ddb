"""What the browser bridges say before any browser is needed."""

import importlib.util

import pytest

from envharness import make
from envharness.core.errors import InputError


@pytest.mark.parametrize("name", ["miniwob", "webarena"])
def test_a_missing_extra_is_named(name):
    if importlib.util.find_spec("browsergym"):
        pytest.skip("a browser extra is installed")
    with pytest.raises(InputError, match=rf'pip install "\.\[{name}\]"'):
        make(name).preflight({})


@pytest.mark.parametrize(
    ("sites", "message"),
    [
        ({"gitlabs": "http://127.0.0.1:1"}, "Did you mean 'gitlab'"),
        ({"gitlab": "127.0.0.1:1"}, "no address such as"),
        ({"GitLab": ["http://127.0.0.1:1", "HTTP://127.0.0.1:1/"]}, "twice"),
        ({"gitlab": ["http://127.0.0.1:1", "http://127.0.0.1:2/lab"]}, "only in host and port"),
        ({"gitlab": ["http://127.0.0.1:1", "http://127.0.0.1:2"], "reddit": "http://127.0.0.1:3"}, "reddit has 1 of 2"),
    ],
)
def test_bad_sites_are_named(sites, message):
    with pytest.raises(InputError, match=message):
        make("webarena").max_concurrent({"sites": sites})
