"""Baselines without a network: the majority class and TF-IDF."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from czlm_eval import metrics
from czlm_eval.examples import Answer, Example, flat
from czlm_eval.splits import Split
from czlm_eval.tasks import Task
from czlm_eval.units import Outcome, Unit


def run_baseline(task: Task, unit: Unit) -> Outcome:
    split = task.splits[unit.fold]
    if unit.system.baseline == "majority":
        return Outcome(fold=unit.fold, predicted=_majority(task.pick(split.train), task.pick(split.test)))
    if task.settings.kind == "sts":
        return Outcome(fold=unit.fold, predicted=_tfidf_cosine(task, split))
    dev, predicted = _tfidf_classifier(task, split)
    return Outcome(fold=unit.fold, dev_scores=(dev,), predicted=predicted)


def _majority(train: Sequence[Example], test: Sequence[Example]) -> list[Answer]:
    """The commonest label; in tagging, the commonest tag of each word."""
    overall = _commonest(_labels(train))
    if isinstance(train[0].answer, str):
        return [overall] * len(test)
    seen = defaultdict(list)
    for word, tag in zip((word for example in train for word in example.texts), _labels(train), strict=True):
        seen[word].append(tag)
    usual = {word: _commonest(tags) for word, tags in seen.items()}
    return [tuple(usual.get(word, overall) for word in example.texts) for example in test]


def _tfidf_cosine(task: Task, split: Split) -> list[Answer]:
    """Frequencies come from all of the task's texts, since some tasks have only a test set."""
    vectorizer = _character_grams().fit([text for example in task.examples for text in example.texts])
    first, second = (
        vectorizer.transform([row.texts[side] for row in task.pick(split.test)]) for side in (0, 1)
    )
    return [float(cosine) for cosine in np.ravel(first.multiply(second).sum(axis=1))]


def _tfidf_classifier(task: Task, split: Split) -> tuple[float, list[Answer]]:
    """A linear model, its penalty chosen on development data."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    tagging = task.settings.kind == "tagging"
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", sublinear_tf=True)
    vectorizer = TfidfVectorizer(analyzer=list) if tagging else make_union(words, _character_grams())

    def documents(examples: Sequence[Example]) -> list[Any]:
        if tagging:
            return [_around(row.texts, place) for row in examples for place in range(len(row.texts))]
        return [row.texts[0] for row in examples]

    def answers(model: Any, features: Any, examples: Sequence[Example]) -> list[Answer]:
        labels = map(str, model.predict(features))
        return [tuple(islice(labels, len(row.texts))) for row in examples] if tagging else list(labels)

    train, dev, test = task.pick(split.train), task.pick(split.dev), task.pick(split.test)
    features, dev_features = vectorizer.fit_transform(documents(train)), vectorizer.transform(documents(dev))
    trials = []
    for model in _linear_models(tagging):
        model.fit(features, _labels(train))
        trials.append(
            (metrics.score(task.metric, task.answers(split.dev), answers(model, dev_features, dev)), model)
        )
    score, model = max(trials, key=lambda trial: trial[0])
    return score, answers(model, vectorizer.transform(documents(test)), test)


def _linear_models(tagging: bool) -> list[Any]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import LinearSVC

    solver = {"dual": True, "max_iter": 10_000, "random_state": 0}
    if tagging:  # Logistic regression takes minutes over a corpus's worth of words.
        return [LinearSVC(C=cost, tol=0.1, **solver) for cost in (0.3, 1, 3)]
    return [
        OneVsRestClassifier(
            LogisticRegression(C=cost, class_weight="balanced", solver="liblinear", tol=0.01, **solver)
        )
        for cost in (1, 10, 100)
    ]


def _character_grams() -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)


def _around(words: Sequence[str], place: int) -> list[str]:
    """A word's features: itself, its beginning and endings, and the same of its neighbours."""
    features = []
    for offset in (-1, 0, 1):
        word = words[place + offset] if 0 <= place + offset < len(words) else ""
        parts = [
            word,
            word.lower()[:4],
            word[-1:],
            word[-2:],
            word[-3:],
            word[:1].isupper(),
            word[:1].isdigit(),
        ]
        features += [f"{offset} {index} {part}" for index, part in enumerate(parts)]
    return features


def _labels(examples: Sequence[Example]) -> list[str]:
    return [str(label) for example in examples for label in flat(example.answer)]


def _commonest(labels: Iterable[str]) -> str:
    return Counter(sorted(labels)).most_common(1)[0][0]
