"""The report: figures about a result, and the page that holds them."""
