"""Train risk models on past cases and apply them to new cases. This package never imports Qt.

    import needlepoint
    model = needlepoint.train("cases.csv", outcome="diagnosis", positive="malignant")
    model.predict(frame)

The public names are imported on first access, so that `import needlepoint` is fast.
"""

from importlib import import_module

__version__ = "0.2.0"

TYPE_CHECKING = False  # Importing `typing` for this constant would take longer than the rest of the module.
if TYPE_CHECKING:
    from needlepoint.api.arguments import DataWarning
    from needlepoint.api.model import Evaluation, RiskModel, load
    from needlepoint.api.study import Study, inspect, train
    from needlepoint.classifier import NeedlepointClassifier
    from needlepoint.concurrency.workers import worker_processes
    from needlepoint.errors import InputError

__all__ = [
    "DataWarning",
    "Evaluation",
    "InputError",
    "NeedlepointClassifier",
    "RiskModel",
    "Study",
    "inspect",
    "load",
    "train",
    "worker_processes",
]
_EXPORTS_BY_MODULE = {
    "api.model": ("Evaluation", "RiskModel", "load"),
    "api.arguments": ("DataWarning",),
    "api.study": ("Study", "inspect", "train"),
    "classifier": ("NeedlepointClassifier",),
    "errors": ("InputError",),
    "concurrency.workers": ("worker_processes",),
}


def __getattr__(name: str) -> object:
    """Import and return the public object `name`."""
    for module_name, exported_names in _EXPORTS_BY_MODULE.items():
        if name in exported_names:
            return getattr(import_module(f"{__name__}.{module_name}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
