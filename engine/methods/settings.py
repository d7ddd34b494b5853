"""The expert settings of a training run."""

from typing import Literal

import msgspec
from msgspec import Struct

from needlepoint.errors import InputError
from needlepoint.messages.training import TrainingMessage
from needlepoint.methods.catalogue import BASELINE, CONSENSUS, METHOD_NAMES, METHODS, MethodSpec

__all__ = ["BASELINE", "CONSENSUS", "SETTING_RANGES", "Settings"]

SETTING_RANGES: dict[str, tuple[int, int]] = {
    "agents": (2, 100),
    "iterations": (1, 1000),
    "mars_degree": (1, 2),
    "folds": (2, 20),
    "repeats": (1, 20),
    "seed": (0, 2**31 - 1),
    "max_fields": (0, 200),
}


class Settings(Struct, frozen=True):
    """The options of a training run. The defaults suit any table, and invalid values raise `InputError`."""

    methods: tuple[str, ...] = msgspec.field(
        name="methods", default=("fcabfs_osvm", "mars_ann", "ann", "mars", "boosting", "lda", BASELINE)
    )
    aoa: Literal["archimedes", "arithmetic"] = msgspec.field(name="aoa", default="archimedes")
    agents: int = msgspec.field(name="agents", default=10)
    iterations: int = msgspec.field(name="iterations", default=12)
    feature_search: bool = msgspec.field(name="feature_search", default=False)
    mars_degree: int = msgspec.field(name="mars_degree", default=1)
    folds: int = msgspec.field(name="folds", default=10)
    repeats: int = msgspec.field(name="repeats", default=1)
    seed: int = msgspec.field(name="seed", default=0)
    trees: bool = msgspec.field(name="trees", default=False)
    max_fields: int = msgspec.field(name="max_fields", default=0)  # 0 means no limit.
    # Names of the fields that a shorter form must include.
    keep_field: tuple[str, ...] = msgspec.field(name="keep_field", default=())
    # Names of the fields that it must exclude.
    drop_field: tuple[str, ...] = msgspec.field(name="drop_field", default=())

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in SETTING_RANGES.items():
            if not minimum <= getattr(self, name) <= maximum:
                setting_label = name.replace("mars_", "MARS ").replace("_", " ")
                raise InputError(
                    TrainingMessage.SETTING_OUT_OF_RANGE, setting_label=setting_label, minimum=minimum, maximum=maximum
                )
        if self.aoa not in ("archimedes", "arithmetic"):
            raise InputError(TrainingMessage.UNKNOWN_AOA_VARIANT, variant=self.aoa)
        for method_key in self.methods:
            if method_key not in METHOD_NAMES:
                raise InputError(
                    TrainingMessage.UNKNOWN_TRAINING_METHOD, method_key=method_key, allowed_keys=", ".join(METHOD_NAMES)
                )
        if self.keep_field and not self.max_fields:
            raise InputError(TrainingMessage.KEEP_FIELD_WITHOUT_MAX_FIELDS)
        required_count = len(set(self.keep_field))
        if 0 < self.max_fields < required_count:
            raise InputError(
                TrainingMessage.TOO_MANY_REQUIRED_FIELDS, required_count=required_count, max_fields=self.max_fields
            )

    @property
    def restricts_fields(self) -> bool:
        """Whether the model is restricted to a subset of the form's fields."""
        return bool(self.max_fields or self.drop_field)

    @property
    def method_specs(self) -> tuple[MethodSpec, ...]:
        """The methods to train, in display order. Logistic regression is always included."""
        requested_keys = {*self.methods, BASELINE}
        return tuple(spec for spec in METHODS if spec.key in requested_keys or (spec.is_tree_baseline and self.trees))
