"""`inbox`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from envharness.cli.console import say
from envharness.core.errors import InputError
from envharness.core.files import read_text
from envharness.store.run_store import RunStore

MAX_REPLY_BYTES = 2**20


def use_inbox(folder: Path, prompt_id: str | None, answer: str | None, file: Path | None, as_json: bool) -> None:
    with RunStore(folder) as store:
        prompts = [prompt for prompt in store.pending_prompts() if prompt_id in (None, prompt.id)]
        if prompt_id and not prompts:
            raise InputError(f"No prompt with the id '{prompt_id}' is waiting in {folder}.")
        if answer is not None or file:
            if len(prompts) != 1:
                raise InputError(f"{len(prompts)} prompts are waiting. Name the one to answer by its id.")
            store.answer(prompts[0].id, _reply(answer, file))
            say(f"Answered {prompts[0].id}.")
        elif as_json:
            sys.stdout.writelines(f"{json.dumps(asdict(prompt))}\n" for prompt in prompts)
        elif prompt_id:
            say(prompts[0].prompt)
        elif not prompts:
            say("No prompts are waiting.")
        else:
            for prompt in prompts:
                say(f"{prompt.id}  {prompt.role}  {len(prompt.prompt):,} characters")
            say(f"\nRead one:   envharness inbox {folder} ID\nAnswer it:  envharness inbox {folder} ID --file REPLY")


def _reply(answer: str | None, file: Path | None) -> str:
    if file and answer is not None:
        raise InputError("Give the reply by --answer or by --file, not both.")
    text = (
        read_text(file, MAX_REPLY_BYTES) if file else sys.stdin.read(MAX_REPLY_BYTES + 1) if answer == "-" else answer
    )
    if not text or not text.strip() or len(text) > MAX_REPLY_BYTES:
        raise InputError("The reply must hold some text, and at most 1 MB.")
    return text.encode(errors="replace").decode()
