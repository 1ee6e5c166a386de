"""A case's prefix as named numbers, for people and for models that are not kernels."""

from typing import Any

import numpy as np

from .keys import NO_KEY
from .state import Store
from .vocabulary import NO_SIGNAL, Vocabulary

_STATISTICS = ("latest", "minimum", "maximum", "mean", "trend")


def named_features(store: Store, vocabulary: Vocabulary, slot: int) -> dict[str, float]:
    """Features that are 0 by absence are left out. A category is 1 under its name and the hash of its value."""
    arrays, name_of = store.arrays, vocabulary.name_of
    prefix: Any = arrays["prefixes"][slot]
    position, time = int(prefix["position"]), int(prefix["time"])
    features = {
        "position": float(position),
        "elapsed": (time - int(prefix["started"])) / 1e6,
        "gap": float(prefix["gap"]),
        f"hour={prefix['local_quarter'] // 4 % 24}": 1.0,
    }
    if prefix["has_anchor"]:
        features["since_anchor"] = (time - int(prefix["anchored"])) / 1e6
    if prefix["resource"] != NO_KEY:
        features[f"resource=#{prefix['resource']:x}"] = 1.0

    history = [name_of(code) for code in prefix["history"][:3].tolist() if code]
    for length in range(1, len(history) + 1):
        features[f"last={' > '.join(reversed(history[:length]))}"] = 1.0
    counts = arrays["counts"][slot]
    for code in np.flatnonzero(counts).tolist():
        features[f"count:{name_of(code)}"] = count = float(counts[code])
        features[f"frequency:{name_of(code)}"] = count / position
    for column in np.flatnonzero(prefix["transitions"]).tolist():
        pair = arrays["shared"]["transition_pairs"][0, column].tolist()
        features[f"transition:{' > '.join(map(name_of, pair))}"] = float(prefix["transitions"][column])

    for (name, _), attribute in vocabulary.attributes.items():
        if attribute.signal == NO_SIGNAL:
            if token := arrays["tokens"][slot, attribute.number]:
                features[f"category:{name}=#{token:x}"] = 1.0
        elif (signal := arrays["signals"][slot, attribute.signal])["count"]:
            features[f"measured:{name}"] = float(signal["count"])
            features |= {f"{statistic}:{name}": float(signal[statistic]) for statistic in _STATISTICS}
    return features
