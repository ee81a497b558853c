"""One benchmark a module: `NEEDS` names its programs, and `measure(folder, rounds)` yields table rows."""
