"""Each operation once, as a request and a way to read the response. Both clients perform them."""
