"""A card that displays a chart, with its legend and a menu to export it."""

import html

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QMenu, QWidget

from needlepoint.gui import dialogs
from needlepoint.gui.plots.canvas import ChartCanvas
from needlepoint.gui.plots.chart import Chart
from needlepoint.gui.plots.figure_export import export_chart
from needlepoint.gui.theme import THEME, ColourScheme
from needlepoint.gui.widgets.factories import Card, create_button, create_column, create_label, create_row
from needlepoint.gui.widgets.page import get_parent_page
from needlepoint.gui.widgets.tables import TableView, TextTableModel

FIGURE_FILE_FILTER = "SVG (*.svg);;PDF (*.pdf);;PNG, 300 dpi (*.png)"
_LEGEND_SYMBOLS = {
    "line": "━",
    "dashed": "╍",
    "guide": "╌",
    "dots": "●",
    "points": "●",
    "mark": "★",
    "bars": "■",
    "rows": "■",
}


def _build_legend_html(chart: Chart, colours: ColourScheme) -> str:
    entries = [
        f'<span style="color:{colours.get_colour(series.colour).name()}">{_LEGEND_SYMBOLS[series.style]}</span>&nbsp;'
        + html.escape(series.name[:60]).replace(" ", "&nbsp;")
        for series in chart.legend_series
    ]
    return f'<span style="color:{colours.muted}">{" &nbsp; ".join(entries)}</span>' if entries else ""


def _create_legend_label() -> QLabel:
    legend_label = create_label(kind="small")
    legend_label.setTextFormat(Qt.TextFormat.RichText)
    return legend_label


class PlotCard(Card):
    """A chart on a card. For screen readers, it has an accessible name, a description and a table of its data."""

    def __init__(self, chart: Chart, height: int = 230, *controls: QWidget) -> None:
        self.chart = chart
        self.canvas = ChartCanvas()
        self._legend_label = _create_legend_label()
        self._title_label = create_label(kind="heading")
        self._note_label = create_label(kind="small")
        menu_button = create_button("", None, "ellipsis", "quiet", "Save this plot, or see its numbers")
        heading = create_row((create_column(self._title_label, self._note_label, spacing=1), 1), *controls, menu_button)
        super().__init__(heading, (self.canvas, 1), self._legend_label)
        self.body_layout.setSpacing(2)
        self.body_layout.setContentsMargins(14, 12, 10, 10)
        menu = QMenu(self)
        menu.addAction("Show the numbers", self.show_data_table)
        menu.addAction("Save the numbers…", self.save_data_table)
        menu.addAction("Save the figure…", self.save_figure)
        menu_button.setMenu(menu)
        self.canvas.setMinimumHeight(height)
        self.show_chart(chart)
        THEME.changed.connect(self._update_legend)

    def show_chart(self, chart: Chart) -> None:
        """Display `chart`, with its title, note and legend."""
        self.chart = chart
        self._title_label.setText(chart.title)
        self._note_label.setText(chart.note)
        self.canvas.setAccessibleName(chart.title)
        self.canvas.setAccessibleDescription(chart.note)
        self.canvas.draw_chart(chart)
        self._update_legend()

    def _update_legend(self) -> None:
        self._legend_label.setText(_build_legend_html(self.chart, THEME.colours))

    def show_data_table(self) -> None:
        """Open a dialog with a table of every data point."""
        header, columns = self.chart.to_table()

        def format_cell(row_index: int, column_index: int) -> str:
            value = columns[column_index][row_index]
            return value if isinstance(value, str) else f"{value:.4g}"

        table = TableView(self.chart.title)
        table.setMinimumHeight(360)
        table.set_table_model(TextTableModel(header, len(columns[0]), format_cell))
        if dialogs.FormDialog(self, self.chart.title, "Save the numbers…", table).run_modal():
            self.save_data_table()

    def save_data_table(self) -> None:
        """Ask for a path, and save every data point as a spreadsheet."""
        get_parent_page(self).export_table(self.chart.title, self.chart.to_table)

    def save_figure(self) -> None:
        """Ask for a path, and save the chart as SVG, PDF or PNG."""
        chart = self.chart
        if path := dialogs.ask_save_path(self, "Save the figure", chart.title, FIGURE_FILE_FILTER):
            get_parent_page(self).write_file(path, lambda _: export_chart(chart, path.suffix))
