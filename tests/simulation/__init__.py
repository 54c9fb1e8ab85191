"""The dispatcher's real classes on a simulated clock and store, so that days pass in seconds."""
