"""WebArena's own evaluators, in the browser's process, kept from calling a provider or downloading anything."""

import functools
import json
import os
import sys
import tempfile
import types
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from envharness.bridges._browser.window import BrowserFault
from envharness.bridges.webarena.options import SITES, Instance

if TYPE_CHECKING:
    from playwright.sync_api import Page

_PROVIDER = "webarena.llms.providers.openai_utils"
_JUDGE = "generate_from_openai_chat_completion"


@dataclass(frozen=True)
class Question:
    """For the judge. Only the environment's process can ask a model, so grading stops, and is redone with the reply."""

    system: str
    prompt: str


class _Unanswered(Exception):
    pass


@functools.cache
def _modules() -> tuple[Any, Any]:
    os.environ.update({site.upper(): "unset" for site in SITES})  # the import insists on them
    sys.modules[_PROVIDER] = provider = types.ModuleType(_PROVIDER)
    setattr(provider, _JUDGE, None)
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer
    from webarena.evaluation_harness import evaluators, helper_functions

    # NLTK's `word_tokenize`, less the list of abbreviations that it would download. It only ever looks for one digit.
    sentences, words = PunktSentenceTokenizer().tokenize, NLTKWordTokenizer().tokenize
    evaluators.word_tokenize = lambda text: [word for sentence in sentences(text) for word in words(sentence)]
    return evaluators, helper_functions


def account(site: str) -> dict[str, str]:
    return dict(_modules()[1].ACCOUNTS[site])


def grade(
    config: dict[str, Any], instance: Instance, page: "Page", answer: str, replies: dict[Question, str]
) -> float | Question:
    evaluators, helpers = _modules()
    heard: list[str] = []

    def judge(messages: list[dict[str, str]], **_: Any) -> str:
        question = Question(*(message["content"] for message in messages))
        if question not in replies:
            raise _Unanswered(question)
        heard.append(replies[question])
        return heard[-1]

    setattr(helpers, _JUDGE, judge)
    helpers.SHOPPING = instance.get("shopping")
    if uses_last_address(config):  # the evaluator pastes it between quotes and runs the result as Python
        page = helpers.PseudoPage(page, quote(page.url, safe="%/:?#[]@!$&()*+,;="))
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(config, file)
        file.flush()
        try:
            return float(evaluators.evaluator_router(file.name)([{}, {"answer": answer}], file.name, page, None))
        except _Unanswered as stop:
            unanswered: Question = stop.args[0]
            return unanswered
        except AssertionError:
            cause = f"The judge gave no verdict: {heard[-1][:300]!r}" if heard else "The shop's API refused a request."
            raise BrowserFault(cause) from None


def uses_last_address(config: dict[str, Any]) -> bool:
    return any("__last_url__" in target["url"] for target in config["eval"].get("program_html") or ())
