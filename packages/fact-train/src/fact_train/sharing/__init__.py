"""Sharing a run. `folder.py` writes the folder, `card.py` its card, and `command.py` is `share`."""
