"""Episodes as text that fits a model's context."""

from collections.abc import Sequence

from envharness.core.data import shorten
from envharness.store.episode import Episode, Step

_LINE_LIMITS = (2000, 800, 300, 140)
_LEAST_CHARS_EACH = 2500


def transcripts(episodes: Sequence[Episode], chars: int) -> str:
    """As many as fit, wins and losses in turn. Long answers are cut first, then the middle of long episodes."""
    wins = sorted((episode for episode in episodes if episode.won), key=lambda episode: len(episode.steps))
    losses = [episode for episode in episodes if episode.scored and not episode.won]
    ranked = sorted([*enumerate(losses), *enumerate(wins)], key=lambda pair: pair[0])
    chosen = [episode for _, episode in ranked[: max(chars // _LEAST_CHARS_EACH, 2)]]
    parts: list[str] = []
    for position, episode in enumerate(chosen):
        same_start = position > 0 and episode.start == chosen[0].start
        share = (chars - sum(map(len, parts))) // (len(chosen) - position)
        parts.append(transcript(episode, share, with_start=not same_start))
    return "\n\n".join(parts)


def transcript(episode: Episode, chars: int, *, with_start: bool = True) -> str:
    heading = f"--- {'WIN' if episode.won else 'LOSS'} in {len(episode.steps)} steps ({episode.stop_reason.value})"
    opening = [heading, shorten(episode.start, max(chars // 3, 200)) if with_start else "(the same start)"]
    room = chars - sum(map(len, opening))
    for limit in _LINE_LIMITS:
        lines = _lines(episode.steps, limit)
        if sum(map(len, lines)) <= room:
            return "\n".join(opening + lines)
    keep = max(len(lines) * room // sum(map(len, lines)) // 2, 1) if lines else 1
    if 2 * keep < len(lines):
        lines[keep:-keep] = [f"[{len(lines) - 2 * keep} steps left out]"]
    return "\n".join(opening + lines)


def _lines(steps: Sequence[Step], limit: int) -> list[str]:
    first_seen: dict[str, int] = {}
    lines = []
    for number, step in enumerate(steps, 1):
        earlier = first_seen.setdefault(step.observation, number)
        repeated = earlier != number and len(step.observation) > 40
        answer = f"(as at step {earlier})" if repeated else shorten(step.observation, limit).replace("\n", "\n   ")
        action = shorten(step.text or f"(no action) {step.said}", max(limit, 300))
        lines.append(f"{number}> {action}{' [invalid]' if step.invalid else ''}\n   {answer}")
    return lines
