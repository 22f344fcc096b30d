"""Short answers from a chat model, asked for in the way that its service accepts."""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from searchlab.endpoints.address import Endpoint
from searchlab.endpoints.client import Client
from searchlab.endpoints.faults import EndpointError

# Services count the limit against their quota and the model's context, so it starts small.
_ANSWER_TOKENS, _THINKING_TOKENS = 32, 4096
_THINKING_START, _THINKING_END = "<think>", "</think>"
# In a list of models, llama.cpp describes the weights in `meta`, and vLLM names them in `root`.
_WEIGHT_FACTS = "n_params", "size", "n_vocab", "n_embd"


class _Part(msgspec.Struct):
    text: str = ""  # A part that holds the model's thinking has none.


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None
    system_fingerprint: str | None = None


class Answer(NamedTuple):
    text: str  # without the model's thinking
    is_cut: bool  # by the limit on tokens
    model: str  # as the server names it


class ChatModel:
    """Opening it asks `first_prompt`, to learn what the service accepts and which model answers."""

    def __init__(self, endpoint: Endpoint, first_prompt: str) -> None:
        self._endpoint, self._client = endpoint, Client(endpoint)
        self._settings: dict[str, Any] = {"temperature": 0}
        self._limit, self._tokens = "max_tokens", _ANSWER_TOKENS
        completion = self._negotiate(first_prompt)
        self.served = _answer(completion).model
        listed = self._listed_models()
        self.is_only_model = len(listed) == 1  # Such a server may answer to any name.
        names = endpoint.model, f"{endpoint.model}:latest", self.served
        entry = next((one for one in listed if one.get("id") in names), {})
        self.facts = _lasting_facts(entry, is_ollama=completion.system_fingerprint == "fp_ollama")

    def ask(self, prompt: str) -> Answer:
        """Threads may call it together."""
        answer = _answer(self._complete(prompt, tokens := self._tokens))
        if answer.is_cut and not answer.text and tokens < _THINKING_TOKENS:
            # It was still thinking. A model that writes prose gets no more room, to fail quickly.
            self._tokens = _THINKING_TOKENS
            answer = _answer(self._complete(prompt, self._tokens))
        if answer.model != self.served:
            raise EndpointError(
                f"The endpoint {self._endpoint.base} now answers with another model than at "
                "first; run the command again, or name one fixed model."
            )
        return answer

    def _negotiate(self, prompt: str) -> _Completion:
        """OpenAI's reasoning models refuse the two settings that every other service knows."""
        while True:
            try:
                return self._complete(prompt, self._tokens)
            except EndpointError as error:
                if error.status not in (400, 422):
                    raise
                if self._limit == "max_tokens" and "max_completion_tokens" in str(error):
                    self._limit, self._tokens = "max_completion_tokens", _THINKING_TOKENS
                elif self._settings and "temperature" in str(error):
                    self._settings = {}
                else:
                    raise

    def _complete(self, prompt: str, tokens: int) -> _Completion:
        # There is no system message, which some models' templates refuse.
        request = {"model": self._endpoint.model, "messages": [{"role": "user", "content": prompt}]}
        reply = self._client.post(
            "chat/completions", {**request, **self._settings, self._limit: tokens}
        )
        with suppress(msgspec.ValidationError):
            if (completion := msgspec.convert(reply, _Completion)).choices:
                return completion
        raise EndpointError(
            f"The endpoint {self._endpoint.base} did not reply with a chat completion; check that "
            f"{self._endpoint.model} is a chat model."
        )

    def _listed_models(self) -> list[dict[str, Any]]:
        try:
            return msgspec.convert(self._client.get("models").get("data"), list[dict[str, Any]])
        except msgspec.ValidationError:
            return []
        except EndpointError as error:
            if error.status is None or error.status == 429:
                raise  # The list may be back next time, and the model would then seem new.
            return []


def _answer(completion: _Completion) -> Answer:
    choice = completion.choices[0]
    content = choice.message.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    if _THINKING_END in text or text.lstrip().startswith(_THINKING_START):
        text = text.partition(_THINKING_END)[2]
    return Answer(text.strip(), choice.finish_reason == "length", completion.model or "")


def _lasting_facts(entry: dict[str, Any], is_ollama: bool) -> list[Any]:
    """Ollama's `created` is when the model last changed. Other servers' may be the present time."""
    meta = entry["meta"] if isinstance(entry.get("meta"), dict) else {}
    return [*map(meta.get, _WEIGHT_FACTS), entry.get("root"), is_ollama and entry.get("created")]
