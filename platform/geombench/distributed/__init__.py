"""All that imports Ray: start-up, preparing actors and the sweep."""
