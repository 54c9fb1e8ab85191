"""Templates, and the HTML and text that they render to."""
