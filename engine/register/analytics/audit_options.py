"""The organs, years and models that an audit can be limited to."""

from dataclasses import dataclass

from needlepoint.register.register import Register
from needlepoint.register.store.queries import ReportingPeriod, count_cases_by_class, list_used_model_ids, list_years


@dataclass(frozen=True)
class AuditOptions:
    """The values that the Audit page's selectors offer."""

    organs: list[str]  # The organs that have active cases. An empty string, which is last, is the cases with no organ.
    years: list[str]
    model_titles: dict[str, str]  # By id, the models that scored a case of the period before its diagnosis.
    case_count: int  # Of the whole register.


def load_audit_options(register: Register, period: ReportingPeriod) -> AuditOptions:
    """Load the register's organs and years, and the models that were used in `period`."""
    with register.open_read_transaction() as store:
        catalog = store.catalog
        used_organs = {count.organ for count in count_cases_by_class(store)}
        return AuditOptions(
            [organ for organ in (*catalog.organs, "") if organ in used_organs],
            list_years(store),
            {model_id: catalog.models[model_id].title for model_id in list_used_model_ids(store, period)},
            len(store),
        )
