"""The notices that point to the work lists."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QBoxLayout, QWidget

from needlepoint.gui.widgets.factories import create_button, create_row
from needlepoint.gui.widgets.notice import Notice
from needlepoint.messages.cases_page import CasesPageMessage
from needlepoint.register import CaseFilter

# The message, the notice level and the button's accessible name of each work list.
_WORK_LISTS = {
    CaseFilter.DAMAGED: (CasesPageMessage.WORK_LIST_DAMAGED, "stop", "List the damaged cases"),
    CaseFilter.NEEDS_REVIEW: (CasesPageMessage.WORK_LIST_NEEDS_REVIEW, "warning", "List the cases to review"),
    CaseFilter.NO_ORGAN: (CasesPageMessage.WORK_LIST_NO_ORGAN, "note", "List the cases without an organ"),
}


class WorkListNotices(QWidget):
    """A row with one notice for each work list that is not empty."""

    filter_requested = Signal(object)  # Carries a `CaseFilter`.

    def __init__(self) -> None:
        super().__init__()
        self.notices = {case_filter: Notice() for case_filter in _WORK_LISTS}
        for case_filter, notice in self.notices.items():
            button = create_button("Show", partial(self.filter_requested.emit, case_filter), kind="quiet")
            button.setAccessibleName(_WORK_LISTS[case_filter][2])
            button.setStyleSheet("padding: 0 6px; min-height: 0")
            layout = notice.layout()
            assert isinstance(layout, QBoxLayout)
            layout.addWidget(button)
        self.setLayout(create_row(*((notice, 1) for notice in self.notices.values())))
        self.hide()

    def show_counts(self, case_counts: Mapping[CaseFilter, int]) -> None:
        """Display the notices of the work lists whose number in `case_counts` is not zero."""
        for case_filter, (message, level, _) in _WORK_LISTS.items():
            case_count = case_counts[case_filter]
            self.notices[case_filter].show_message(message.render(case_count=case_count) if case_count else "", level)
        self.setVisible(any(case_counts.values()))
