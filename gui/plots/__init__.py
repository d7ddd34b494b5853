"""Charts: their descriptions, their pyqtgraph widgets, and their export as images."""
