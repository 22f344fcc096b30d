"""The measures of the tasks, as their papers define them."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence

_CHINESE = re.compile("[\u3400-\u9fff]")
_IN_A_SLOT = re.compile("[BIESLU]-.")
_UNPUNCTUATED = str.maketrans("", "", string.punctuation)


def chunks(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    """Each slot's label, first word and end, by CoNLL's rules: a stray I- begins one too."""
    found: list[tuple[str, int, int]] = []
    is_open = False
    for place, tag in enumerate(tags):
        role, label = (tag[0], tag[2:]) if _IN_A_SLOT.match(tag) else ("S", tag)
        if role in "IEL" and is_open and found[-1][0] == label:
            found[-1] = label, found[-1][1], place + 1
        elif tag != "O":
            found.append((label, place, place + 1))
        is_open = role in "BI"
    return found


def marks_slots(tags: Iterable[str]) -> bool:
    """Whether the tags follow a scheme like BIO, which parts of speech and numbers do not."""
    return any(tag == "O" or _IN_A_SLOT.match(tag) for tag in tags)


def tag_scores(
    true: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]
) -> dict[str, float]:
    """F1 counts a slot only if its label and both its ends are right. Accuracy is by the word."""
    right, found = (
        {(number, *chunk) for number, tags in enumerate(sentences) for chunk in chunks(tags)}
        for sentences in (true, predicted)
    )
    pairs = [pair for both in zip(true, predicted, strict=True) for pair in zip(*both, strict=True)]
    f1 = 2 * len(right & found) / (len(right) + len(found)) if right or found else 1.0
    slots = {"f1": f1} if marks_slots(tag for pair in pairs for tag in pair) else {}
    return slots | {"accuracy": sum(one == other for one, other in pairs) / len(pairs)}


def answer_scores(predicted: str, answers: Sequence[str]) -> tuple[float, float]:
    """SQuAD's exact match and F1, against the closest answer. With none, silence is right."""
    words = _answer_words(predicted)
    truths = list(filter(None, map(_answer_words, answers))) or [[]]

    def f1(truth: list[str]) -> float:
        shared = (Counter(words) & Counter(truth)).total()
        return 2 * shared / (len(words) + len(truth)) if words or truth else 1.0

    return float(words in truths), max(map(f1, truths))


def _answer_words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_UNPUNCTUATED)).split()


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    """sacreBLEU's, by the character where the references are mostly Chinese."""
    from sacrebleu.metrics.bleu import BLEU

    is_chinese = 2 * sum(bool(_CHINESE.search(text)) for text in references) > len(references)
    measure = BLEU(tokenize="zh" if is_chinese else "13a", force=True)
    return float(measure.corpus_score(translations, [references]).score)
