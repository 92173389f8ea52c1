"""An imported dataset, opened: its manifest, id maps and splits."""
