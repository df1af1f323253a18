"""A fitted TrajectoryFeatures as plain values, and back. The keys and fields here are part of the format."""

from dataclasses import asdict

from skgrowth._data.dates import Clock
from skgrowth._features.marker import Marker
from skgrowth._features.reading import Landmark
from skgrowth._features.transformer import TrajectoryFeatures
from skgrowth._io.format_2 import OF_A_MODEL, Record, estimator_record, read_estimator, saved_settings


def features_record(features: TrajectoryFeatures) -> Record:
    markers = {
        name: vars(marker) | {"estimator": marker.estimator and estimator_record(marker.estimator)}
        for name, marker in features._markers.items()
    }
    return {
        "estimator": TrajectoryFeatures.__name__,
        "settings": saved_settings(features),
        "attributes": {key: value for key, value in vars(features).items() if key in OF_A_MODEL},
        "landmark": asdict(features._landmark),
        "end": features._end,
        "markers": markers,
    }


def read_features(record: Record) -> TrajectoryFeatures:
    features, landmark = TrajectoryFeatures(**record["settings"]), record["landmark"]
    features.__dict__.update(record["attributes"])
    features._landmark, features._end = Landmark(**landmark | {"clock": Clock(**landmark["clock"])}), record["end"]
    features._markers = {
        name: Marker(**each | {"estimator": each["estimator"] and read_estimator(each["estimator"])})
        for name, each in record["markers"].items()
    }
    return features
