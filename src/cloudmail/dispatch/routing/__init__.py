"""Which relay a mail gets, given what the relays have answered and what their limits allow."""
