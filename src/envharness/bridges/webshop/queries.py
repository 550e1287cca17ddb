"""The searches on offer. They are cut from the instruction, so they tell a policy nothing that it cannot read."""

import functools
import re

_OPENING = re.compile(
    r"^(?:(?:please|hello|hi),? )?(?:(?:can|could) you )?"
    r"(?:(?:find|get|show|buy|order) me|i(?: am|'m|m)? (?:looking|searching) for|i(?: would|'d) like|i (?:want|need))"
    r"(?: to (?:buy|find|get|order))? "
)
_PRICE = re.compile(r", and price lower than [\d.]+ dollars$")
_NAMED_OPTIONS = re.compile(r" with (?:(?! with )[^:,])+: ")
_QUALIFIER = re.compile(r" (?:with|for|that|which) |[.?!] ")


@functools.lru_cache(maxsize=4096)
def offered_queries(instruction: str) -> tuple[str, ...]:
    """From the whole request down to its head.

    >>> offered_queries("Find me soft rugs for the hall with color: red, and price lower than 60.00 dollars")
    ('soft rugs for the hall with color: red', 'soft rugs for the hall', 'soft rugs')
    """
    request = _OPENING.sub("", _PRICE.sub("", " ".join(instruction.lower().split())))
    cuts = (request, _NAMED_OPTIONS.split(request)[0], _QUALIFIER.split(request)[0])
    return tuple(dict.fromkeys(filter(None, cuts)))
