"""Escaping of markup, formulas, control characters and long text in reports, figures and exports."""

import csv
import io
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocument
from PySide6.QtWidgets import QApplication

import needlepoint
from needlepoint.forms.form import Field
from needlepoint.gui.plots.chart import Chart, Series
from needlepoint.gui.plots.figure_export import export_chart
from needlepoint.gui.reports import pdf, validation
from needlepoint.gui.reports.patient import build_patient_report
from needlepoint.gui.widgets.tables import ReportTableView
from needlepoint.prediction.case_info import CaseInfo
from needlepoint.presentation.models.publication_tables import build_publication_tables
from needlepoint.presentation.models.report_tables import ReportTable
from needlepoint.presentation.register.case_report import build_case_reports
from needlepoint.register.analytics.table_export import build_export_table
from needlepoint.register.case_entry import CaseEntry, save_entry
from needlepoint.register.catalog_editing import save_template
from needlepoint.table_io.writer import format_table_as_html, format_table_as_tsv, serialize_table

pytestmark = pytest.mark.filterwarnings("ignore::needlepoint.DataWarning")
SPECIAL_TEXT = "=1+1<u>&lt;\x07]]>"
RENDERED_TEXT = "=1+1<u>&lt; ]]>"


def get_report_text(report):
    """Return the plain text of `report`. Assert that it has no <u> tag, which could only be unescaped user input."""
    assert "<u>" not in report.html
    document = QTextDocument()
    document.setHtml(report.html)
    return document.toPlainText()


def assert_no_formulas(header, columns):
    """Assert that neither the CSV nor the XLSX serialization of the table contains a formula."""
    rows = csv.reader(io.StringIO(serialize_table(header, columns, ".csv").decode("utf-8-sig")))
    cells = [cell for row in rows for cell in row]
    assert any(cell.startswith(f"'{SPECIAL_TEXT}") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)
    with zipfile.ZipFile(io.BytesIO(serialize_table(header, columns, ".xlsx"))) as archive:
        xml_documents = [ElementTree.fromstring(archive.read(name)) for name in archive.namelist()]
    assert not any(xml_document.findall(".//{*}f") for xml_document in xml_documents)


def test_case_report_export_and_audit_escape_user_text(window, wait_until_idle, monkeypatch):
    register = window.register
    note = SPECIAL_TEXT + "x" * 9000
    template = save_template(register, SPECIAL_TEXT, "", [Field(SPECIAL_TEXT, (SPECIAL_TEXT, "other"))])
    register.update_laboratory_settings(letterhead=f"{SPECIAL_TEXT}\n{SPECIAL_TEXT}")
    case_info = CaseInfo(
        SPECIAL_TEXT, "\u202eP123", "benign", note, name=SPECIAL_TEXT, site=SPECIAL_TEXT, aspirator=SPECIAL_TEXT
    )
    entry = CaseEntry(case_info, {template.field_ids[0]: SPECIAL_TEXT}, template.id)
    key = save_entry(register, entry, SPECIAL_TEXT).case.key
    text = get_report_text(build_patient_report(build_case_reports(register, [key])[0]))
    assert all(expected in text for expected in (RENDERED_TEXT + "x" * 9000, "\nP123"))
    assert_no_formulas(*build_export_table(register))

    printed_reports = []
    monkeypatch.setattr(
        "needlepoint.gui.pages.audit.page.print_reports",
        lambda _, __, build_reports, ___: printed_reports.extend(build_reports(None)),
    )
    window.navigate_to("Audit")
    wait_until_idle(window)
    window.current_page.print_audit()
    assert get_report_text(printed_reports[0]).count(RENDERED_TEXT) >= 3


def test_validation_report_and_publication_tables_escape_user_text(qapp, monkeypatch):
    def generate_cases(seed):
        rng = np.random.default_rng(seed)
        class_indices = np.arange(90) % 3
        sizes = rng.normal(10 + class_indices).round(2)
        sites = np.where(rng.random(90) < 0.2 + 0.3 * class_indices, SPECIAL_TEXT, "left")
        return pd.DataFrame(
            {
                SPECIAL_TEXT: sizes,
                "shape": sites,
                "diagnosis": np.array(["normal", SPECIAL_TEXT, "other"])[class_indices],
            }
        )

    model = needlepoint.train(generate_cases(0), healthy="normal", methods="lda", folds=3)
    training_result = model.training_result
    rendered_reports = []
    monkeypatch.setattr(pdf, "render_pdf", rendered_reports.extend)
    validation.render_validation_report(training_result.model, model.evaluate(generate_cases(1), quiet=True).validation)
    assert RENDERED_TEXT in get_report_text(rendered_reports[0])
    for report_table in build_publication_tables(training_result.model, training_result.dataset):
        header, columns = report_table.to_columns()
        assert_no_formulas(header, columns)
        assert "<u>" not in format_table_as_html(header, columns)
        assert f"'{SPECIAL_TEXT}" in format_table_as_tsv(header, columns)


def test_svg_figure_escapes_user_text(qapp):
    text = f"{SPECIAL_TEXT}\uffff{'x' * 5000}"
    chart = Chart(text, text, text, text, [Series(text, [0], [0], "points")] * 2, y_ticks=[text])
    figure = ElementTree.fromstring(export_chart(chart, ".svg"))
    assert "".join(figure.itertext()).count("=1+1<u>&lt;]]>x") == 7


def test_copied_row_escapes_formulas(qtbot):
    qtbot.addWidget(view := ReportTableView(ReportTable("Table", "", ("Name", "Size"), [("=1+1", "-2.5")])))
    view.setCurrentIndex(view.table_model.index(0, 0))
    qtbot.keyClick(view, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    assert QApplication.clipboard().text() == "'=1+1\t-2.5"
