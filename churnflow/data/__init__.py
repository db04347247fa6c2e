"""Reading rows, recognising them again, splitting them, and sampling them for labelling."""
