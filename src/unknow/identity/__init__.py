"""Identity resolution: which person a text is about, and which facts it states about them."""
