"""Counts what the cases exercised, going by kube-scheduler's answers."""

import re
from collections import Counter

_SENTENCE = re.compile(r"0/\d+ nodes are available: (.*?)\.(?= preemption: |$)")


def outcome_of(answer):
    if answer["node"]:
        return "bound"
    return "preempting" if answer["candidates"] else "pending"


class Tally:
    def __init__(self):
        self.outcomes = Counter()
        self.reasons = Counter()
        # By plugin, the cases in which it told nodes apart.
        self.scores = Counter()

    def add(self, recording):
        for case in recording["cases"]:
            answer = case["answer"]
            self.outcomes[outcome_of(answer)] += 1
            self.reasons.update(_reasons(answer["message"]))
            self.scores.update(
                plugin for plugin, each in answer["scores"].items() if len(set(each.values())) > 1
            )

    def __str__(self):
        sections = {
            "Cases by outcome": self.outcomes,
            "Cases whose message gives a reason": self.reasons,
            "Cases in which a score told nodes apart": self.scores,
        }
        return "\n\n".join(
            "\n".join([title, *(f"{count:7} {name}" for name, count in counts.most_common())])
            for title, counts in sections.items()
        )


def _reasons(message):
    message = re.sub(r'"[^"]*"', '"..."', message)
    reasons = set(re.findall(r"not eligible due to [^.]*", message))
    for sentence in _SENTENCE.findall(message):
        reasons.update(re.split(r"(?:^|, )\d+ ", sentence))
    return reasons - {""}
