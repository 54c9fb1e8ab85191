"""The operator's pages, rendered on the server. They reach the store through `EmailAdmin` alone."""
