"""The pages of the main window, one package or module per page."""
