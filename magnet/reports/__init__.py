"""Tables, charts and the pages that hold them."""
