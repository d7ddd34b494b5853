"""The graphical interface. It displays results and collects input; the engine does all computation."""
