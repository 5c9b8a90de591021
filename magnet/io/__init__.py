"""Files in and out: pictures, labelled sets, records and folder locks."""
