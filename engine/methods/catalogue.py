"""The registry of learning methods. Adding a method takes one module and one entry in `METHODS`."""

from dataclasses import dataclass

CONSENSUS = "consensus"
BASELINE = "logistic"


@dataclass(frozen=True)
class MethodSpec:
    """Metadata of one method. The estimator is referenced by name so that this module does not import SciPy."""

    key: str
    name: str
    estimator_path: str  # "module:class", relative to needlepoint.methods
    votes: int = 0  # Relative prior weight in the consensus, before the inner folds adjust it.
    is_tree_baseline: bool = False  # Validated for comparison, and never saved.
    relative_cost: float = 1.0  # Relative training time, for the progress bar.

    @property
    def is_consensus_member(self) -> bool:
        """Whether the method contributes to the consensus."""
        return self.votes > 0


METHODS = (
    MethodSpec("fcabfs_osvm", "FCABFS-OSVM", "svm.estimator:FcabfsOsvm", votes=3, relative_cost=10),
    MethodSpec("mars_ann", "MARS-ANN hybrid", "network.estimator:MarsNetwork", votes=1, relative_cost=7),
    MethodSpec("ann", "Neural network", "network.estimator:NeuralNetwork", votes=1, relative_cost=4),
    MethodSpec("mars", "MARS", "mars.estimator:Mars", votes=1),
    MethodSpec("boosting", "Boosted trees", "boosting:BoostedTrees", votes=2, relative_cost=6),
    MethodSpec("lda", "Linear discriminant", "discriminant:LinearDiscriminant"),
    MethodSpec(BASELINE, "Logistic regression", "logistic:RidgeLogisticRegression", votes=3),
    MethodSpec("stump", "Decision stump", "trees:DecisionStump", is_tree_baseline=True),
    MethodSpec("random_tree", "Random tree", "trees:RandomTree", is_tree_baseline=True),
    MethodSpec("j48", "Pruned entropy tree (like J48)", "trees:PrunedTree", is_tree_baseline=True),
    MethodSpec("id3", "Full entropy tree (like ID3)", "trees:FullTree", is_tree_baseline=True),
)

METHOD_NAMES: dict[str, str] = {CONSENSUS: "Consensus"} | {spec.key: spec.name for spec in METHODS}
