"""The web page and the HTML report: one more view of the journal, rendered on the server."""
