"""Why a document has its score."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Explanation:
    name: str  # a ranker's spec, or a word as it was written
    share: float  # what it adds to the score of the level above
    score: float  # on its own scale; the shares of its parts add up to this
    note: str = ""
    parts: list["Explanation"] = field(default_factory=list)
